"""The model store, in a folder or a bucket: models, snapshots and erasure notes."""
