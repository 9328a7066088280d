"""The files of other people's logging apps, read into the rows of a scan log."""
