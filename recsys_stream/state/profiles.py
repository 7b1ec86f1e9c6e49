"""A user's latest profile event, and its packed form.

It is packed after the user's entries, in blocks of an entry's size that end in the type PROFILE as entries end in
theirs. So it is read, guarded, saved and erased with the history, and a user who has none stores nothing.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.event import Kind
from recsys_stream.schema.table import EventTable

PROFILE = int(Kind.PROFILE)
_TIME_BYTES = 8


class Profile(NamedTuple):
    """Of two, the greater stands: the later, or at one time the one whose JSON sorts last."""

    time: int
    attributes: str

    def pack(self, block: int) -> bytes:
        text = self.time.to_bytes(_TIME_BYTES, "little") + self.attributes.encode()
        room = block - 1
        return b"".join(text[at : at + room].ljust(room) + bytes([PROFILE]) for at in range(0, len(text), room))

    @classmethod
    def unpack(cls, blocks: bytes, block: int) -> "Profile":
        text = bytearray(blocks)
        del text[block - 1 :: block]
        return cls(int.from_bytes(text[:_TIME_BYTES], "little"), text[_TIME_BYTES:].decode().rstrip())


Profiles = Mapping[int, Profile]
"""By the user's position, for those who have one."""


def merge_profiles(profiles: Profiles, events: EventTable) -> Profiles:
    if events.attributes is None:
        return profiles
    merged = dict(profiles)
    for row in np.flatnonzero(events.kinds == PROFILE).tolist():
        user = int(events.users[row])
        profile = Profile(int(events.times[row]), events.attributes[row])
        merged[user] = max(profile, merged.get(user, profile))
    return merged


def later_than(erased: Longs, profiles: Profiles) -> Profiles:
    return {user: profile for user, profile in profiles.items() if profile.time > erased[user]}
