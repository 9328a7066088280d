"""Fits the RSSI radio map, and the limit on fit, to scans that the map has not seen."""
