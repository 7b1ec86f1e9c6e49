"""Live item statistics: a baseline from a snapshot, moved by a feed of changes."""

import zlib
from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.params import Params
from recsys_stream.schema.arrays import Doubles, Ints, Longs, Records
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.clock import real_times, stretches
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.row_kernels import depths_of
from recsys_stream.state.statistics import trends as layout
from recsys_stream.state.statistics.changes import CHANGE, Columns, find_changes
from recsys_stream.state.statistics.compaction import Compaction, compact
from recsys_stream.state.statistics.ledger import BASELINE_NOW, BASELINE_ROWS, LEDGER_ROW, USED, ledger_of
from recsys_stream.state.statistics.present import present_of
from recsys_stream.state.statistics.watermark import present_at
from recsys_stream.state.statistics.trends import Trends, add_baseline
from recsys_stream.state.statistics.updates import apply_changes, names_unknown_item, revert_changes
from recsys_stream.state.weights import Weighting, rating_range, weights_by_kinds

__all__ = ["CHANGE", "Statistics", "Undo", "changes_between", "oldest_first", "user_number"]

# Half-lives are shares of the baseline's size. Below this size the shortest would forget at every event.
_SMALLEST_SIZE = 10_000

# A seat holds what one recent user of an item left behind. Large catalogues get fewer, which bounds the memory.
_MOST_SEATS = 16
_SEATS_IN_ALL = 1_000_000

_DEFAULTS = Params()


class _Run(NamedTuple):
    """Changes that were applied in one go, and what they replaced."""

    changes: Records
    totals: Doubles
    ledger_rows: Records
    journal: Ints
    ledger_counts: Longs


class Undo(NamedTuple):
    """What one `Statistics.apply` replaced."""

    steps: list[_Run | Compaction]
    clock: Longs
    watermark: Longs


def user_number(user: str) -> int:
    """The number by which a change tells one user from others: a hash of the id, from 1 to 2³¹ - 1."""
    return zlib.crc32(user.encode()) % (2**31 - 1) + 1


def changes_between(before: Interactions, after: Interactions, params: Params) -> Records:
    """The changes, oldest first, that turn these users' histories `before` into `after`."""
    return oldest_first(find_changes(_columns(before), _columns(after), weights_by_kinds(params.ranking)))


def oldest_first(changes: Records) -> Records:
    return changes[np.argsort(changes["time"], kind="stable")] if len(changes) > 1 else changes


class Statistics:
    """What all users together have done with each item. `trends` has room for more than `n_items` items."""

    def __init__(self, size: int, slots: int, low: float, high: float) -> None:
        self.size = size
        self.slots = slots
        self.n_items = 0
        rates = np.log(2) / (layout.HALF_LIVES * size)
        self.trends = Trends(*_blank(0, slots), np.zeros(4, np.int64), present_at(0), rates, slots, low, high)
        self._ledger = ledger_of(np.zeros(0, LEDGER_ROW), np.zeros(4, np.int64))

    @classmethod
    def empty(cls) -> "Statistics":
        return cls(_SMALLEST_SIZE, _MOST_SEATS, 0.0, 0.0)

    @classmethod
    def of(
        cls, data: Interactions, items: ItemIndex, params: Params = _DEFAULTS, size: int = 0, blocks: Blocks = ONE_BLOCK
    ) -> "Statistics":
        """The baseline of a snapshot. Half-lives are shares of `size`, by default the snapshot's own."""
        n_rows = blocks.sum(len(data))
        counts = blocks.sum(np.bincount(data.items, minlength=len(items)))
        slots = min(max(_SEATS_IN_ALL // (int(np.count_nonzero(counts)) + 1), 2), _MOST_SEATS)
        self = cls(max(size or n_rows, _SMALLEST_SIZE), slots, *rating_range(data, blocks))
        self.grow(len(items))
        rated = data.has(Kind.RATING)
        trends = self.trends
        self.counts[:] = counts
        self.rating_counts[:] = blocks.sum(np.bincount(data.items[rated], minlength=len(items)))
        self.rating_sums[:] = blocks.sum(np.bincount(data.items, data.ratings, len(items)))
        if n_rows:
            weights = Weighting(weights_by_kinds(params.ranking), trends.low, trends.high).weigh(data)
            clocks, ties = stretches(real_times(data, blocks), blocks)
            add_baseline(trends, data.items, weights, clocks, ties, depths_of(data.starts, data.times))
            for rows, add in ((slice(layout.LEVELS), np.logaddexp), (slice(layout.BORN, layout.BORN + 1), np.minimum)):
                trends.totals[rows] = blocks.sum(trends.totals[rows], add)
            trends.clock[: layout.VERSION] = n_rows, n_rows - 1, blocks.sum(data.times.max(initial=0), np.maximum)
            trends.watermark[:] = present_of(data, blocks)
        self._mark_baseline()
        return self

    @classmethod
    def from_arrays(cls, arrays: dict[str, Records]) -> "Statistics":
        size, slots, low, high = arrays["scales"].tolist()
        self = cls(int(size), int(slots), low, high)
        self.grow(arrays["totals"].shape[1])
        trends = self.trends
        trends.totals[: layout.TOTALS, : self.n_items] = arrays["totals"]
        trends.tallies[: layout.STAMP, : self.n_items] = arrays["tallies"]
        # In format 1 the rings have no columns for their owners, and there is no present but the last change's time.
        trends.rings[arrays["ring_items"], : arrays["rings"].shape[1]] = arrays["rings"]
        trends.clock[:] = *arrays["clock"], 1
        trends.watermark[:] = arrays.get("present", present_at(int(trends.clock[layout.TIME])))
        trends.tallies[layout.STAMP, arrays["ring_items"]] = 1
        self._mark_baseline()
        if "ledger_rows" in arrays:
            self._ledger = ledger_of(arrays["ledger_rows"], arrays["ledger_counts"])
            trends.totals[layout.AT_BASELINE :, : self.n_items] = arrays["baseline_totals"]
        return self

    def arrays(self) -> dict[str, Records]:
        """A copy of the whole state."""
        trends = self.trends
        ring_items = _with_rings(trends)
        arrays = {
            "scales": np.array([self.size, self.slots, trends.low, trends.high]),
            "totals": trends.totals[: layout.TOTALS, : self.n_items].copy(),
            "tallies": trends.tallies[: layout.STAMP, : self.n_items].copy(),
            "ring_items": ring_items,
            "rings": trends.rings[ring_items],
            "clock": trends.clock[: layout.VERSION].copy(),
            "present": trends.watermark.copy(),
        }
        if used := self._ledger.counts[USED]:
            arrays["ledger_rows"] = self._ledger.rows[:used].copy()
            arrays["ledger_rows"]["next"] = 0
            arrays["ledger_counts"] = self._ledger.counts.copy()
            arrays["baseline_totals"] = trends.totals[layout.AT_BASELINE :, : self.n_items].copy()
        return arrays

    @property
    def counts(self) -> Longs:
        """The users with a standing event on each item."""
        return self.trends.tallies[layout.COUNT, : self.n_items]

    @property
    def rating_counts(self) -> Longs:
        return self.trends.tallies[layout.RATING_COUNT, : self.n_items]

    @property
    def rating_sums(self) -> Doubles:
        return self.trends.totals[layout.RATING_SUM, : self.n_items]

    @property
    def version(self) -> int:
        """Rises whenever changes are applied or taken back."""
        return int(self.trends.clock.item(layout.VERSION))

    def grow(self, n_items: int) -> None:
        old = self.trends
        if n_items > len(old.rings):
            totals, tallies, rings = _blank(n_items + self.n_items // 4, self.slots)
            used = _with_rings(old)
            totals[:, : len(old.rings)] = old.totals
            tallies[:, : len(old.rings)] = old.tallies
            rings[used] = old.rings[used]
            self.trends = old._replace(totals=totals, tallies=tallies, rings=rings)
        self.n_items = max(self.n_items, n_items)

    def apply(self, changes: Records, n_items: int) -> Undo:
        """Apply changes to items numbered below `n_items`."""
        self.grow(n_items)
        # The kernels are compiled for writable, contiguous changes.
        changes = changes if changes.flags.carray else changes.copy()
        if names_unknown_item(changes, self.n_items):
            raise ValueError("a change names an item that has no number")
        undo = Undo([], self.trends.clock[: layout.VERSION].copy(), self.trends.watermark.copy())
        while len(changes):
            self._make_room(len(changes))
            counts = self._ledger.counts.copy()
            totals, rows, journal, is_due = apply_changes(self.trends, self._ledger, changes)
            undo.steps.append(_Run(changes[: len(rows)], totals, rows, journal, counts))
            changes = changes[len(rows) :]
            if is_due:
                self._ledger, replaced = compact(self.trends, self._ledger)
                undo.steps.append(replaced)
        return undo

    def revert(self, undo: Undo) -> None:
        """Take back the latest `apply`."""
        for step in reversed(undo.steps):
            if isinstance(step, Compaction):
                self._ledger = step.ledger
                self.trends.totals[:, step.items] = step.totals
            else:
                replaced = step.totals, step.ledger_rows, step.journal
                revert_changes(self.trends, self._ledger, step.changes, *replaced, step.ledger_counts.item(USED))
                self._ledger.counts[:] = step.ledger_counts
        self.trends.clock[: layout.VERSION] = undo.clock
        self.trends.watermark[:] = undo.watermark

    def _make_room(self, n_rows: int) -> None:
        ledger = self._ledger
        used = ledger.counts.item(USED)
        if used + n_rows > len(ledger.rows):
            self._ledger = ledger_of(ledger.rows[:used], ledger.counts, n_rows)

    def _mark_baseline(self) -> None:
        """Make the state as it is the baseline, to which the ledger's rows will add."""
        trends = self.trends
        trends.totals[layout.AT_BASELINE :] = trends.totals[: layout.BORN + 1]
        self._ledger.counts[BASELINE_ROWS] = trends.clock[layout.ROWS]
        self._ledger.counts[BASELINE_NOW] = trends.clock[layout.NOW]


def _blank(n_items: int, slots: int) -> tuple[Doubles, Longs, Records]:
    totals = np.full((layout.AT_BASELINE + layout.BORN + 1, n_items), layout.NEVER)
    totals[[layout.BORN, layout.AT_BASELINE + layout.BORN]] = -layout.NEVER
    totals[layout.RATING_SUM] = 0
    return totals, np.zeros((3, n_items), np.int64), np.zeros((n_items, layout.ring_width(slots)), np.int32)


def _with_rings(trends: Trends) -> Longs:
    return np.flatnonzero(trends.rings[:, : layout.FIRST_ENTRY].any(axis=1))


def _columns(data: Interactions) -> Columns:
    return data.starts, data.items, data.kinds, data.ratings, data.times
