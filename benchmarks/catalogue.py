"""A million items: the shortlist against `implicit`'s exact search, on factors trained on synthetic events."""

from dataclasses import replace

import msgspec
import numpy as np

from benchmarks.blend import in_batches
from benchmarks.taste import K, matrix_of, new_peer, using
from benchmarks.timing import Row, medians, show
from recsys_stream.datasets import power_law_events
from recsys_stream.online.history import interactions_of
from recsys_stream.online.ranking import Ranker
from recsys_stream.online.statistics import Statistics
from recsys_stream.online.training import train
from recsys_stream.params import Params

_USERS, _PEER_BATCHES = 256, (16, 256)


def run() -> list[Row]:
    data, items = interactions_of(power_law_events(10_000_000, 100_000, 1_000_000))
    model, statistics, users = train(data, items, Params()), Statistics.of(data, items), data.between(0, _USERS)
    # The peer's time does not depend on the factors' values, so it need not train its own.
    peer, matrix, rows = new_peer(1), matrix_of(users, len(items)), []
    peer.item_factors, peer.user_factors = model.taste.item_factors, np.zeros((_USERS, peer.factors), np.float32)
    theirs = [lambda size=size: in_batches(peer, matrix, size) for size in _PEER_BATCHES]
    for rank_by in ("taste", "blend"):
        quick = replace(model, params=msgspec.structs.replace(model.params, rank_by=rank_by))
        exact = replace(quick, taste=replace(model.taste, shortlist=model.taste.shortlist[:0]))
        quick, exact = (Ranker(each, statistics, items) for each in (quick, exact))
        with using(1):
            ours, *peers = medians(lambda quick=quick: quick.top(users, K), *theirs, repeats=3)
        lists = zip(quick.top(users, K).items, exact.top(users, K).items, strict=True)
        recall = np.mean([np.isin(wanted, found).mean() for found, wanted in lists])
        times = (1e6 * seconds / _USERS for seconds in (ours, min(peers)))
        note = f"recall {recall:.3f}, shortlist of {len(model.taste.shortlist):,}"
        rows.append(Row(f"top-{K} of {len(items):,} items, {rank_by}", *times, "µs", goal=20, note=note))
    return rows


if __name__ == "__main__":
    show("A large catalogue against implicit, 1 thread", run())
