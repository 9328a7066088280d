"""From a survey to trained networks, on a workstation."""
