"""Floor plans, their areas, and where they lie on the Earth."""
