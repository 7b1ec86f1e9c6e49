"""`Statistics`: what all users together have done with each item, kept current between retrains.

The statistics start from a baseline, which is computed from a snapshot, and are then moved by each change to a history
(`changes.py`). Every process that ranks holds a copy. A worker applies a batch's changes before it ranks, and so before
it knows whether Redis will take the batch: that is why they can be reverted.
"""

import zlib
from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.params import Params
from recsys_stream.schema.arrays import Doubles, Ints, Longs, Records
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.clock import clocks_and_ties, real_times
from recsys_stream.state.descriptions import with_room
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.orders.index import OrderIndex
from recsys_stream.state.row_kernels import depths_of
from recsys_stream.state.statistics import trends as layout
from recsys_stream.state.statistics.changes import CHANGE, InteractionColumns, find_changes
from recsys_stream.state.statistics.compaction import Compaction, compact
from recsys_stream.state.statistics.contributions import (
    BASELINE_NOW,
    BASELINE_ROWS,
    CONTRIBUTION,
    N_COUNTS,
    USED,
    contributions_of,
)
from recsys_stream.state.statistics.impressions import SHOWN, add_shown, shown_counts
from recsys_stream.state.statistics.trends import Trends, add_baseline
from recsys_stream.state.statistics.updates import Applied, apply_changes, revert_changes, survey_changes
from recsys_stream.state.statistics.watermark import watermark_at, watermark_of
from recsys_stream.state.weights import Weighting, rating_range, weights_by_kinds

__all__ = ["CHANGE", "Statistics", "Tallies", "Undo", "changes_between", "oldest_first", "user_number"]

# Half-lives are shares of the baseline's size. Below this size the shortest would forget at every event.
_SMALLEST_SIZE = 10_000

# A slot of an item's ring buffers holds one recent user. Large catalogues get fewer, which bounds the memory: a slot
# takes 132 bytes. All three numbers are judgements.
_MOST_SLOTS = 16
_FEWEST_SLOTS = 2
_SLOTS_IN_ALL = 1_000_000

_DEFAULTS = Params()


class Undo(NamedTuple):
    """What one `Statistics.apply` replaced, for `Statistics.revert`."""

    steps: list[Applied | Compaction]
    clock: Longs
    watermark: Longs
    shown: Records | None
    """The changes to the counts of impressions, if there were any."""


class Tallies(NamedTuple):
    """What some users' rows add up to. Each array is [items], and is the property of that name in `Statistics`."""

    counts: Longs
    rating_counts: Longs
    rating_sums: Doubles
    shown: Longs

    @classmethod
    def of(cls, data: Interactions, n_items: int) -> "Tallies":
        """Return the tallies of these users."""
        return cls(
            counts=np.bincount(data.items, minlength=n_items),
            rating_counts=np.bincount(data.items[data.has(Kind.RATING)], minlength=n_items),
            rating_sums=np.bincount(data.items, data.ratings, n_items).astype(np.float64),
            shown=shown_counts(data, n_items),
        )


def user_number(user: str) -> int:
    """Return the number by which a change tells one user from others: a hash of the id, from 1 to 2³¹ - 1."""
    return zlib.crc32(user.encode()) % (2**31 - 1) + 1


def changes_between(before: Interactions, after: Interactions, params: Params) -> Records:
    """Return the changes, oldest first, that turn these users' histories `before` into `after`."""
    return oldest_first(find_changes(_columns(before), _columns(after), weights_by_kinds(params.ranking)))


def oldest_first(changes: Records) -> Records:
    """Sort changes by time. Those of one time keep their order."""
    if len(changes) <= 1:
        return changes
    return changes[np.argsort(changes["time"], kind="stable")]


class Statistics:
    """Each item's popularity, rating totals, impressions and recent co-occurrence. Not thread-safe.

    Kernels read `trends`, which has room for more than `n_items` items. Half-lives are shares of `size` rows. `slots`,
    `low` and `high` are as in `Trends`.
    """

    def __init__(self, size: int, slots: int, low: float, high: float) -> None:
        self.size = size
        self.slots = slots
        self.n_items = 0
        self.n_shown = 0
        """The sum of `shown`."""
        self.n_compactions = 0
        """Rises whenever a compaction is made or reverted, which can change any item's totals without marking it."""
        self._shown: Longs = np.zeros(0, np.int64)
        self.trends = Trends(
            totals=_blank_totals(0),
            tallies=_blank_tallies(0),
            rings=_blank_rings(0, slots),
            clock=np.zeros(layout.CLOCK_SIZE, np.int64),
            watermark=watermark_at(0),
            rates=np.log(2) / (layout.HALF_LIVES * size),
            slots=slots,
            low=low,
            high=high,
        )
        self._contributions = contributions_of(np.zeros(0, CONTRIBUTION), np.zeros(N_COUNTS, np.int64))
        self.orders = OrderIndex.empty()
        """The latest orders. Whoever serves `together` sets them, and applies each batch's order lines."""

    @classmethod
    def empty(cls) -> "Statistics":
        """Return the statistics of a system before its first event."""
        return cls(_SMALLEST_SIZE, _MOST_SLOTS, low=0.0, high=0.0)

    @classmethod
    def of(
        cls, data: Interactions, items: ItemIndex, params: Params = _DEFAULTS, size: int = 0, blocks: Blocks = ONE_BLOCK
    ) -> "Statistics":
        """Compute the baseline of a snapshot. Half-lives are shares of `size`, by default the snapshot's own.

        Where the snapshot's users are divided among `blocks`, `data` is this block's part, and the result covers all.
        """
        tallies = Tallies._make(map(blocks.sum, Tallies.of(data, len(items))))
        self = cls.of_tallies(tallies, *rating_range(data, blocks), size)
        self.add_rows(data, params, *clocks_and_ties(real_times(data, blocks), blocks))
        popularities = self.trends.totals[: layout.LEVELS]
        popularities[:] = blocks.sum(popularities, np.logaddexp)
        born = self.trends.totals[layout.BORN : layout.BORN + 1]
        born[:] = blocks.sum(born, np.minimum)
        self.close_baseline(blocks.sum(int(data.times.max(initial=0)), np.maximum), watermark_of(data, blocks))
        return self

    @classmethod
    def of_tallies(cls, tallies: Tallies, low: float, high: float, size: int = 0) -> "Statistics":
        """Begin a baseline from the tallies of all rows. `add_rows` and then `close_baseline` complete it."""
        affordable_slots = _SLOTS_IN_ALL // (int(np.count_nonzero(tallies.counts)) + 1)
        slots = min(max(affordable_slots, _FEWEST_SLOTS), _MOST_SLOTS)
        self = cls(max(size or int(tallies.counts.sum()), _SMALLEST_SIZE), slots, low, high)
        self.grow(len(tallies.counts))
        self.counts[:] = tallies.counts
        self.rating_counts[:] = tallies.rating_counts
        self.rating_sums[:] = tallies.rating_sums
        self._set_shown(tallies.shown)
        return self

    @classmethod
    def from_arrays(cls, arrays: dict[str, Records]) -> "Statistics":
        """Rebuild the statistics from what `arrays` returned, in this release or an earlier one."""
        size, slots, low, high = arrays["scales"].tolist()
        self = cls(int(size), int(slots), low, high)
        self.grow(arrays["totals"].shape[1])
        trends = self.trends
        trends.totals[: layout.TOTALS, : self.n_items] = arrays["totals"]
        trends.tallies[: layout.STAMP, : self.n_items] = arrays["tallies"]
        trends.clock[: layout.VERSION] = arrays["clock"]
        # In format 1 the rings have no columns for their owners, and the last change's time serves as the watermark.
        trends.rings[arrays["ring_items"], : arrays["rings"].shape[1]] = arrays["rings"]
        trends.watermark[:] = arrays.get("present", watermark_at(int(trends.clock[layout.TIME])))
        # To a reader who has seen no version yet, every item with ring buffers has just been touched.
        trends.clock[layout.VERSION] = 1
        trends.tallies[layout.STAMP, arrays["ring_items"]] = 1
        self._mark_baseline()
        self.orders = OrderIndex.from_arrays(arrays)
        if "shown" in arrays:
            self._set_shown(arrays["shown"])
        if "ledger_rows" in arrays:
            self._contributions = contributions_of(arrays["ledger_rows"], arrays["ledger_counts"])
            trends.totals[layout.BASELINE_TOTALS, : self.n_items] = arrays["baseline_totals"]
        return self

    def add_rows(self, data: Interactions, params: Params, clocks: Longs, ties: Longs) -> None:
        """Add some users' rows to a baseline's popularities and BORN. `clocks` and `ties` count among all rows."""
        if len(data):
            trends = self.trends
            weights = Weighting(weights_by_kinds(params.ranking), trends.low, trends.high).weigh(data)
            add_baseline(trends, data.items, weights, clocks, ties, depths_of(data.starts, data.times))

    def close_baseline(self, newest_time: int, watermark: Longs) -> None:
        """Complete a baseline that has all its rows."""
        if n_rows := int(self.counts.sum()):
            self.trends.clock[layout.ROWS] = n_rows
            self.trends.clock[layout.NOW] = n_rows - 1
            self.trends.clock[layout.TIME] = newest_time
            self.trends.watermark[:] = watermark
        self._mark_baseline()

    def arrays(self) -> dict[str, Records]:
        """Return a copy of the whole state, by the names under which it is stored.

        In storage the watermark is called "present", and the contributions "ledger".
        """
        trends = self.trends
        ring_items = _items_with_rings(trends)
        arrays = {
            "scales": np.array([self.size, self.slots, trends.low, trends.high]),
            "totals": trends.totals[: layout.TOTALS, : self.n_items].copy(),
            "tallies": trends.tallies[: layout.STAMP, : self.n_items].copy(),
            "ring_items": ring_items,
            "rings": trends.rings[ring_items],
            "clock": trends.clock[: layout.VERSION].copy(),
            "present": trends.watermark.copy(),
            **self.orders.arrays(),
        }
        if self.n_shown:
            arrays["shown"] = self.shown.copy()
        n_contributions = self._contributions.counts[USED]
        if n_contributions:
            arrays["ledger_rows"] = self._contributions.rows[:n_contributions].copy()
            arrays["ledger_rows"]["next"] = 0  # The links depend on the table's capacity, and are rebuilt on loading.
            arrays["ledger_counts"] = self._contributions.counts.copy()
            arrays["baseline_totals"] = trends.totals[layout.BASELINE_TOTALS, : self.n_items].copy()
        return arrays

    @property
    def counts(self) -> Longs:
        """For each item, the number of users with an event on it that has not been retracted."""
        return self.trends.tallies[layout.COUNT, : self.n_items]

    @property
    def shown(self) -> Longs:
        """For each item, the number of users whose history has an impression of it."""
        return self._shown[: self.n_items]

    @property
    def rating_counts(self) -> Longs:
        """For each item, the number of its ratings."""
        return self.trends.tallies[layout.RATING_COUNT, : self.n_items]

    @property
    def rating_sums(self) -> Doubles:
        """For each item, the sum of its ratings."""
        return self.trends.totals[layout.RATING_SUM, : self.n_items]

    @property
    def version(self) -> int:
        """A number that rises whenever changes are applied or reverted, so that readers can cache what they derive."""
        return int(self.trends.clock.item(layout.VERSION))

    def grow(self, n_items: int) -> None:
        """Cover at least `n_items` items. This may replace `trends`."""
        old = self.trends
        old_capacity = len(old.rings)
        if n_items > old_capacity:
            capacity = n_items + self.n_items // 4
            totals = _blank_totals(capacity)
            totals[:, :old_capacity] = old.totals
            tallies = _blank_tallies(capacity)
            tallies[:, :old_capacity] = old.tallies
            rings = _blank_rings(capacity, self.slots)
            ring_items = _items_with_rings(old)
            rings[ring_items] = old.rings[ring_items]
            self.trends = old._replace(totals=totals, tallies=tallies, rings=rings)
            self._shown = with_room(self._shown, capacity)
        self.n_items = max(self.n_items, n_items)

    def apply(self, changes: Records, n_items: int) -> Undo:
        """Apply CHANGE records, whose items are numbered below `n_items`. Returns what `revert` needs."""
        self.grow(n_items)
        if not changes.flags.carray:
            changes = changes.copy()  # The kernels are compiled for writable, contiguous changes.
        has_unknown_item, has_shown = survey_changes(changes, self.n_items)
        if has_unknown_item:
            raise ValueError("a change names an item that has no number")
        shown = None
        if has_shown:
            is_shown = changes["count"] == SHOWN
            shown = changes[is_shown]
            changes = changes[~is_shown]
            self.n_shown += add_shown(self._shown, shown, 1)
        undo = Undo([], self.trends.clock[: layout.VERSION].copy(), self.trends.watermark.copy(), shown)
        while len(changes):
            self._make_room(len(changes))
            old_counts = self._contributions.counts.copy()
            old_totals, old_contributions, ring_writes, is_compaction_due = apply_changes(
                self.trends[:], self._contributions[:], changes
            )
            n_applied = len(old_contributions)
            undo.steps.append(Applied(changes[:n_applied], old_totals, old_contributions, ring_writes, old_counts))
            changes = changes[n_applied:]
            if is_compaction_due:
                self._contributions, replaced = compact(self.trends, self._contributions)
                undo.steps.append(replaced)
                self.n_compactions += 1
        return undo

    def revert(self, undo: Undo) -> None:
        """Revert the latest `apply` that has not been reverted yet."""
        for step in reversed(undo.steps):
            if isinstance(step, Compaction):
                self._contributions = step.contributions
                self.trends.totals[:, step.items] = step.totals
                self.n_compactions += 1
            else:
                revert_changes(self.trends, self._contributions, step)
                self._contributions.counts[:] = step.old_counts
        self.trends.clock[: layout.VERSION] = undo.clock
        self.trends.watermark[:] = undo.watermark
        if undo.shown is not None:
            self.n_shown += add_shown(self._shown, undo.shown, -1)

    def _set_shown(self, counts: Longs) -> None:
        self.shown[:] = counts
        self.n_shown = int(counts.sum())

    def _make_room(self, n_rows: int) -> None:
        """See to it that the table of contributions can take this many rows more."""
        table = self._contributions
        used = table.counts.item(USED)
        if used + n_rows > len(table.rows):
            self._contributions = contributions_of(table.rows[:used], table.counts, spare=n_rows)

    def _mark_baseline(self) -> None:
        """Make the current state the baseline, to which later contributions will add."""
        trends = self.trends
        trends.totals[layout.BASELINE_TOTALS] = trends.totals[layout.CLOCKED_TOTALS]
        self._contributions.counts[BASELINE_ROWS] = trends.clock[layout.ROWS]
        self._contributions.counts[BASELINE_NOW] = trends.clock[layout.NOW]


def _blank_totals(n_items: int) -> Doubles:
    totals = np.full((layout.BASELINE_TOTALS.stop, n_items), layout.NEVER)
    totals[layout.BORN] = -layout.NEVER
    totals[layout.RATING_SUM] = 0
    totals[layout.BASELINE_TOTALS] = totals[layout.CLOCKED_TOTALS]
    return totals


def _blank_tallies(n_items: int) -> Longs:
    return np.zeros((layout.N_TALLIES, n_items), np.int64)


def _blank_rings(n_items: int, slots: int) -> Ints:
    return np.zeros((n_items, layout.ring_width(slots)), np.int32)


def _items_with_rings(trends: Trends) -> Longs:
    """Return the items whose ring buffers have been written. In a large catalogue they are few."""
    return np.flatnonzero(trends.rings[:, : layout.FIRST_ENTRY].any(axis=1))


def _columns(data: Interactions) -> InteractionColumns:
    return InteractionColumns(data.starts, data.items, data.kinds, data.ratings, data.times)
