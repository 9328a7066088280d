"""The networks' inputs, computed alike in training and on the device."""
