"""Reading and writing: CSV, TOML, JSON, units, users' Python and atomic writes."""
