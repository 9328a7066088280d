"""Runs a bundle's networks: the backends, their self-test, and the choice among them."""
