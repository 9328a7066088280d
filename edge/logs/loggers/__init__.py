"""Reads the files of other logging apps into the rows of a scan log."""
