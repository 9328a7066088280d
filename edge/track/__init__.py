"""Each run's best path, as a table or as lines on a map."""
