"""The command line: parses, wires and prints."""

__version__ = "0.2.0"
