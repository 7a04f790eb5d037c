"""Stability margins: the loop as it is flown, the margins of a law in it, and what a fleet requires of them."""
