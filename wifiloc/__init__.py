"""The command line: parses, wires and prints."""

__version__ = "0.1.0"
