"""Answering from the state in Redis."""
