"""The content-based model for cold start: vectors for new items and users, from their descriptions and attributes."""
