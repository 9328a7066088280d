"""`update`: from a bundle and its field logs to a better bundle, without the first survey."""
