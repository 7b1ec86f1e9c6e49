"""A streaming recommender: events in, fresh top-k lists out."""
