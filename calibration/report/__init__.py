"""Writes the HTML reports on a bundle's accuracy and on a site's health."""
