"""Where scans come from: a live radio or a recording."""
