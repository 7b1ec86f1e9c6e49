"""All that is stored: Redis, the log of events, and the model store."""
