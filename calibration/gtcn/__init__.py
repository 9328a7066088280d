"""The network that gives a position from ranges and RSS, and its training."""
