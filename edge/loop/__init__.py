"""The fixed-rate loop that feeds the localizer, and its timing statistics."""
