"""A survey in memory, and the files that it is read from and written to."""
