"""Going on when Kafka no longer has records that the stored offsets count on."""

from recsys_stream.serving.topics import follow_topics
from recsys_stream.storage.log.admin import Admin
from recsys_stream.storage.log.partitions import CUT
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.offsets import settle_lost_records, stored_offsets
from recsys_stream.telemetry import log


async def skip_missing(admin: Admin, store: Store) -> None:
    """Move each offset that its partition does not hold to the nearest that it does.

    After dropped records that is the first one left. After lost last records it is the end that a worker saw when it
    found the loss, so that whatever has been written since is applied.
    """
    cluster = await admin.describe()
    await follow_topics(admin, store, cluster)
    stored = stored_offsets(store)
    for partition, bounds in (await admin.bounds(cluster.partitions())).items():
        offset = stored[partition.name]
        cut = stored.get(CUT + partition.name, bounds.end)
        nearest = max(min(offset, cut, bounds.end), bounds.first)
        if nearest != offset:
            log.warning("going on without lost records", partition=cluster.label(partition), was=offset, now=nearest)
        settle_lost_records(store, partition.name, resume_at=None if nearest == offset else nearest)
