"""What the parts say to each other: events, items, limits and their columnar forms."""
