"""Fits the level map: the site's radio map of RSSI."""
