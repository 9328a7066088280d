"""Scan logs: their one reader, and their writer."""
