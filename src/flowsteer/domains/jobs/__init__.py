"""Training jobs that serve every domain. Each is its own file, so that an edit retrains only its own models."""
