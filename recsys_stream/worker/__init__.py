"""The stream processor: it reads events from the log, and writes histories and lists to Redis.

`handler.py` says what happens to an event, and `pipeline.py` gets the result into Redis exactly once. `worker.py` joins
those with the background work. It is driven by `faust_app.py` on Kafka, or by `embedded.py` on a Redis Stream.
"""
