"""Single-cell counts."""
