"""Ways to steer a field. Positional parameters are a method's needs; keyword-only ones are its settings."""
