"""The network that gives a floor and a position from RSSI, and its training."""
