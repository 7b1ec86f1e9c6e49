"""Vectors for new items and users, from their descriptions and attributes."""
