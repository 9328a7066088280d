"""One floor's ranges and levels as smooth fields."""
