"""Compares the readings in logs with a bundle's maps, for `check`, `update` and `calibrate`."""
