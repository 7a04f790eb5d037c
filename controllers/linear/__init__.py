"""The controller of a linear problem: its certificate, the checker, and the searches that fly it."""
