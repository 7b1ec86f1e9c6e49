"""Trainers, and the immutable model that they produce."""
