"""Certified value bounds, a policy and a safe set for a known nonlinear model, cell by cell."""
