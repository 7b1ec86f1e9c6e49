"""How much work one API process takes on at once: its connections, memory budgets and lanes.

The figures keep a process with a small catalogue under 1 GB at the worst requests, as tests/api/test_memory.py checks.
"""

from recsys_stream.api.budget import MemoryBudget
from recsys_stream.api.costs import CHEAP_READ_COST
from recsys_stream.api.lanes import Lane
from recsys_stream.schema.limits import MAX_REPLY_BYTES, MAX_REQUEST_BYTES

MAX_CONNECTIONS = 2000
"""Each can buffer a request's head and a little of its reply, outside the budgets."""


class Capacity:
    """The memory budgets and the lanes (bounded queues with their own threads) that all requests share."""

    def __init__(self) -> None:
        self.uploads = MemoryBudget("other uploads", 4 * MAX_REQUEST_BYTES)
        self.replies = MemoryBudget("other large replies", MAX_REPLY_BYTES + MAX_REQUEST_BYTES)
        # Cheap reads spend much of their time waiting for Redis, so several threads pay.
        self.cheap_reads = Lane("other reads", threads=8, active=8, waiting=1000)
        # More threads would only take the GIL from cheap reads. The active ones alternate, block by block.
        self.large_reads = Lane("other large reads", threads=1, active=2, waiting=66)
        # These may read every user, which cannot be interrupted.
        self.scans = Lane("other reads of all users", threads=2, active=2, waiting=256)
        # Checking and storing a body takes up to ten times its size. The upload budget is the tighter bound on waiting.
        self.large_writes = Lane("other large writes", threads=1, active=1, waiting=1000)

    def lane_for(self, cost: int) -> Lane:
        """The lane for a read of this cost, as `costs.py` estimates it."""
        return self.cheap_reads if cost <= CHEAP_READ_COST else self.large_reads

    def close(self) -> None:
        """Stop all lanes."""
        for lane in (self.cheap_reads, self.large_reads, self.scans, self.large_writes):
            lane.close()
