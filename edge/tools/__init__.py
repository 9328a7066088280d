"""The logic of the device's other commands: bench, doctor, calibrate and survey."""
