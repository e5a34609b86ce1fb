"""Networks, each rebuilt from keyword arguments that JSON can hold."""
