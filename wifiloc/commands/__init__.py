"""One function for each command. Only `demo` and `workstation` need the training extra."""
