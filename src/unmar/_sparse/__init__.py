"""Sparse means and components despite corrupted rows."""
