"""Finds and mends what is wrong with a survey before anything trains on it."""
