"""Examples to learn the blend from: replay recent events, and note what was on offer when each was chosen."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from recsys_stream.ranking.fold_in import Folded
from recsys_stream.ranking.scoring import Candidates, Scorer
from recsys_stream.schema.arrays import Floats, Longs, Records
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress
from recsys_stream.training.blend_fit import Examples, sample_examples

_BLOCK = 128
_MOST_CHANGES = 10_000


class TrainingExamples(NamedTuple):
    """Times at which a user chose something, in order. The rows `firsts:cuts` were their history until then."""

    firsts: Longs
    cuts: Longs
    ends: Longs


def moments_of(data: Interactions, chosen: Longs) -> TrainingExamples:
    """The moments of the `chosen` rows. Rows of one user and time, as in a basket, are the `cuts:ends` of one."""
    opens = np.diff(data.times, prepend=data.times[:1] - 1) != 0
    opens[data.starts[data.starts < len(data)]] = True
    bounds = np.append(np.flatnonzero(opens), len(data))
    groups = np.unique(np.searchsorted(bounds, chosen, side="right") - 1)
    groups = groups[np.argsort(data.times[bounds[groups]], kind="stable")]
    cuts = bounds[groups]
    return TrainingExamples(data.starts[np.searchsorted(data.starts, cuts, side="right") - 1], cuts, bounds[groups + 1])


def collect_examples(
    scorer: Scorer,
    data: Interactions,
    gains: Floats,
    changes: Records,
    moments: TrainingExamples,
    rng: np.random.Generator,
    progress: Progress,
) -> Examples:
    """An example for each moment at which a candidate was chosen. `gains` say how much each row's choice counts."""
    offers = replay(scorer, data, changes, moments)
    blocks = []
    by_item = np.zeros(len(scorer.items), np.float32)
    for first in range(0, len(moments.cuts), _BLOCK):
        found = []
        for moment, offer in enumerate(islice(offers, _BLOCK), first):
            rows = slice(moments.cuts[moment], moments.ends[moment])
            by_item[data.items[rows]] = gains[rows]
            found.append((offer.counts, offer.signals, offer.contexts, by_item[offer.items]))
            by_item[data.items[rows]] = 0
        counts, signals, contexts, chosen = map(np.concatenate, zip(*found, strict=True))
        blocks.append(sample_examples(counts, signals, contexts, chosen, rng))
        progress("blend", first + len(found), len(moments.cuts))
    return Examples(*map(np.concatenate, zip(*blocks, strict=True)))


def replay(scorer: Scorer, data: Interactions, changes: Records, moments: TrainingExamples) -> Iterator[Candidates]:
    """The candidates at each moment, after all `changes` with a strictly earlier time."""
    visible = np.searchsorted(changes["time"], data.times[moments.cuts]).tolist()
    fed = 0
    for until, user in zip(visible, _pasts(scorer, data, moments), strict=True):
        for first in range(fed, until, _MOST_CHANGES):
            scorer.statistics.apply(changes[first : min(first + _MOST_CHANGES, until)], len(scorer.items))
        fed = until
        yield scorer.candidates(user)


def _pasts(scorer: Scorer, data: Interactions, moments: TrainingExamples) -> Iterator[Folded]:
    for block in range(0, len(moments.cuts), _BLOCK):
        firsts, cuts, _ = (column[block : block + _BLOCK] for column in moments)
        starts = np.concatenate([[0], np.cumsum(cuts - firsts)])
        rows = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], cuts - firsts)
        pasts = Interactions(starts, data.items[rows], data.kinds[rows], data.ratings[rows], data.times[rows])
        users = scorer.fold_in(pasts)
        yield from (users.between(n, n + 1) for n in range(len(firsts)))
