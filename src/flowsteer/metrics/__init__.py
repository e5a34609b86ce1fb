"""Distances and scores on tensors."""
