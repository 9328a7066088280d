"""Floor plans, and where they lie on the Earth."""
