"""Live item statistics: a baseline from a snapshot, moved by each change to a history."""
