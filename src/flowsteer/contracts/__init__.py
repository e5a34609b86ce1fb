"""What every method of a kind has to do. The tests hold the built-in ones to it, and `flowsteer check` a user's own."""
