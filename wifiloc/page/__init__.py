"""The web page that a device serves, for the live map and for surveying on a plan."""
