"""Couplings, guidance and projections for conditional flows."""
