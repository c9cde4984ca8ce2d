"""Studies: the TOML that users write (`loader`, `sweeps`) and what it resolves to (`model`)."""
