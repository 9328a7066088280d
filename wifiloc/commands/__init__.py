"""One function for each command, grouped by where it runs."""
