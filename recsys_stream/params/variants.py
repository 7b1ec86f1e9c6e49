"""Variants: sets of model parameters that serve side by side in an A/B test, and how users are assigned to them."""

import hashlib
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from recsys_stream.params import Params

DEFAULT_VARIANT = "default"
# A user's bucket is the first 32 bits of a hash of their id.
_BUCKETS = 2**32


class Variant(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One arm of an experiment. A system with no experiment has just one."""

    name: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{1,40}\Z")] = DEFAULT_VARIANT
    share: Annotated[float, Meta(gt=0, le=1e9)] = 1.0
    overrides: dict[str, Any] = {}
    """Only the parameters that were set, so that better defaults reach a running system with an upgrade."""

    @property
    def params(self) -> Params:
        """The defaults, with this variant's overrides."""
        return msgspec.convert(self.overrides, Params)


class Split(msgspec.Struct, frozen=True):
    """How users are assigned to variants: by a hash of their id, so that it never changes.

    `bounds` holds the end of each variant's range of buckets.
    """

    salt: str
    names: list[str]
    bounds: list[int]

    @classmethod
    def of(cls, variants: Sequence[Variant]) -> "Split":
        """Divide the buckets among the variants, in proportion to their shares."""
        names = [variant.name for variant in variants]
        totals = list(accumulate(variant.share for variant in variants))
        bounds = [round(total / totals[-1] * _BUCKETS) for total in totals]
        # Salting with the names assigns users afresh for each experiment.
        return cls(salt=",".join(names) + ":", names=names, bounds=bounds)

    def variant_of(self, user: str) -> str:
        """Return the name of the user's variant."""
        if len(self.names) == 1:
            return self.names[0]
        # SHA-1 because the Redis function must assign users too, and has no other hash.
        digest = hashlib.sha1((self.salt + user).encode(), usedforsecurity=False).hexdigest()
        bucket = int(digest[:8], 16)
        return self.names[bisect(self.bounds, bucket)]
