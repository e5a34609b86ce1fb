"""Planning from offline MuJoCo locomotion data."""
