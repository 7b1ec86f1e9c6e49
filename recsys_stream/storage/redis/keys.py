"""The name of every key that the product keeps in Redis, with its type and content.

A user's id only ever comes at the end of a key, so any text is safe in it.
"""

import hashlib
import re

from recsys_stream.errors import InputError

DEFAULT_NAMESPACE = "recsys"


class Keys:
    """The key names of one namespace. `recommend.lua` refers to them by these attributes' names."""

    def __init__(self, namespace: str = DEFAULT_NAMESPACE) -> None:
        # The namespace also starts the read function's name, where Redis allows nothing else.
        if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", namespace):
            raise InputError(f'namespace "{namespace}" must be 1 to 64 letters, digits or underscores')
        self.namespace = namespace
        self.recommend_function = f"{namespace}_recommend"

        # Prefixes. With a user's id appended, each names a string.
        self.history = f"{namespace}:history:"  # the user's packed history: see `users`
        self.top = f"{namespace}:top:"  # JSON: the user's list: see `lists`

        self.config = f"{namespace}:config"  # JSON: what all parts must agree on
        self.offsets = f"{namespace}:offsets"  # hash: partition → next offset
        self.counts = f"{namespace}:counts"  # hash: events, dead letters and so on, since the start
        self.users = f"{namespace}:users"  # sorted set: user → when their list was made
        self.erased = f"{namespace}:erased"  # hash: marker → time of the erasure
        self.first_arrivals = f"{namespace}:first-arrivals"  # hash: marker → notes of events that were dated ahead
        self.trending = f"{namespace}:trending"  # hash: variant and category → list
        self.take_up = f"{namespace}:take-up"  # hash: the running experiment's counts for each user

        self.item_ids = f"{namespace}:item-ids"  # list: an item's number is its index
        self.titles = f"{namespace}:titles"  # hash
        self.descriptions = f"{namespace}:descriptions"  # hash
        self.categories = f"{namespace}:categories"  # hash: item → JSON array
        self.hidden = f"{namespace}:hidden"  # set

        self.baseline = f"{namespace}:baseline"  # hash: item statistics at the last snapshot
        self.journal = f"{namespace}:journal"  # stream: what changed since
        self.position = f"{namespace}:position"  # the id of the journal's last entry
        self.latch = f"{namespace}:latch"  # empty: see `Commit`
        self.before = f"{namespace}:before"  # hash: histories as they were when the running snapshot began

        self.observations = f"{namespace}:observations"  # list: facts of the newest events, which await the monitor
        self.mix = f"{namespace}:mix"  # MessagePack: the monitor of the mix of events

        self.dead_letters = f"{namespace}:dead-letters"  # stream
        self.forwarded = f"{namespace}:forwarded"  # the id of the last dead letter that went on to Kafka
        self.workers = f"{namespace}:workers"  # hash: worker → heartbeat
        self.behind = f"{namespace}:behind:"  # prefix of a worker's name: since when its lag has not moved
        self.incidents = f"{namespace}:incidents"  # hash: alert and subject → incident
        self.retrains = f"{namespace}:retrains"  # list: outcomes, newest first
        self.retrain_lock = f"{namespace}:retrain-lock"  # string that expires: see `lock`

    def marker(self, user: str) -> bytes:
        """A hash of the user's id. An erasure is recorded under it, so that the id itself need not be kept."""
        return hashlib.sha256(f"{self.namespace}:{user}".encode()).digest()[:16]
