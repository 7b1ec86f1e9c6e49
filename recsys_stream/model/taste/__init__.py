"""The taste head: implicit-feedback ALS."""
