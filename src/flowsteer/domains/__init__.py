"""Data, energies, decoding and scoring for each kind of problem."""
