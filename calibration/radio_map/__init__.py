"""Models one floor's ranges and levels as smooth fields, for its GTCN and for the device."""
