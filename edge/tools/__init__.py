"""The logic of the commands `bench`, `info`, `doctor` and `calibrate`."""
