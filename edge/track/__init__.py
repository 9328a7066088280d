"""`track`: writes each run's smoothed path as a table, or as lines on a map."""
