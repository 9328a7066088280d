"""What programs call: a loaded site, and its trackers. docs/python.md describes them."""
