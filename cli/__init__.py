"""The commands and the report."""
