"""Low-dimensional tasks with exact answers."""
