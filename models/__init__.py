"""Aircraft, failures, trim, linearization and control problems."""
