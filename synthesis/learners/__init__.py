"""The learners for nonlinear, black-box, finite and stochastic problems. Start at `learn.learn`."""
