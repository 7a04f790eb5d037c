"""The aircraft and fleets that ship with intervalq."""
