"""Exact assignment between two equally large point sets."""
