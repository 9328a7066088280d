"""From trained networks to a bundle, on a workstation."""
