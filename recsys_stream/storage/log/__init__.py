"""The log of events: Kafka, or a Redis Stream in its place."""
