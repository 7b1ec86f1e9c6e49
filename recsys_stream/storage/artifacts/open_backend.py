"""Choosing the storage backend for a place in the model store: a folder on disk, or a prefix in an S3 bucket."""

import functools
from pathlib import Path

from recsys_stream.extras import require
from recsys_stream.settings import Location
from recsys_stream.storage.artifacts.backend import StorageBackend
from recsys_stream.storage.artifacts.disk import Disk


@functools.cache
def backend_at(root: Location) -> StorageBackend:
    """The backend that holds `root`. It is cached, so that a bucket's client and its connections are reused."""
    if isinstance(root, Path):
        return Disk(root)
    require("s3fs", extra="s3")
    from recsys_stream.storage.artifacts.bucket import Bucket  # It imports s3fs, which is optional.

    return Bucket(root)
