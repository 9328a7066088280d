"""Mends a bundle's maps and networks from field logs."""
