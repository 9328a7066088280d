"""Turns a survey into trained networks and radio maps, on a workstation."""
