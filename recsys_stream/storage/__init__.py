"""Everything that a running system stores. No other package talks to Redis or knows a stored format.

    open_log     chooses the log for a system's settings
    redis/       live state: histories, lists, offsets, and the embedded log
    artifacts/   the model store, on disk or in a bucket: models, snapshots, imports
    log/         the log's records and batches, and Kafka

Imports point down this list. `redis` and `artifacts` do not import each other.
"""
