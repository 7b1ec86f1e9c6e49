"""Parameters of the ranking blend."""

import msgspec


class RankingParams(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    candidates: int = 300
