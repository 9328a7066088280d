"""The page that a device serves: the live map, and surveying on a plan."""
