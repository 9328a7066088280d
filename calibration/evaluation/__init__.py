"""Scores fixes against the truth."""
