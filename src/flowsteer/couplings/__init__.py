"""Ways to pair noise with data. Each returns indices, so a label cannot part from its point."""
