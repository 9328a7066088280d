"""The fixed-rate loop, and what it measures of itself."""
