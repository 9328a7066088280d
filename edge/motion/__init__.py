"""A walker's motion, from the inertial sensors of a phone held in front."""
