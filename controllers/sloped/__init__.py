"""Bounds on Q that were learned from a black box, and that rest on bounds on its slopes."""
