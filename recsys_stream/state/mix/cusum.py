"""Change detection for one signal of the bad-data monitor, such as the share of events that come from new users.

It uses a cumulative sum (CUSUM: Page, "Continuous Inspection Schemes", 1954) of how far each window of events lies from
the signal's usual level:

    score = max(0, score + deviation - slack)

A change is confirmed once the score is large against the signal's own past deviations. No window is learned as normal
while the score is above zero or a change lasts, so bad data cannot raise the level that it is compared with.

The structs here are stored in Redis. `now` is in epoch seconds.
"""

import math
import statistics
from collections.abc import Iterable

import msgspec

from recsys_stream.state.mix.windows import WINDOW, MixSignal, Window

DAY = 86400.0
"""How long a change is reported after it was last seen, and how long it must last to become the new normal."""

REMEMBERED_WINDOWS = 200
"""The past variation is that of this many windows. Once it is full it takes no more than this many new ones a day."""

# These were chosen on replays of five public data sets, so that each stays quiet and spoiled data is still noticed.
# tests/state/test_mix.py checks both.
_LEVEL_WINDOWS = 20  # The usual level is the median of the last this many.
_FEWEST_LEARNED = 4  # With fewer, nothing is usual yet.
_FEWEST_UNUSUAL = 3  # A shorter burst is never a change, however large.
_LIMIT_IN_DEVIATIONS = 12.0  # The score that confirms a change, in typical deviations.
_YOUNG_WINDOWS = 10  # With only this many learned, that score is doubled.
_CALM_TO_END = 4  # Usual windows in a row that end a change.
_LASTING_SHARE = 0.5  # A window continues a change if it deviates by this share of the change's mean deviation.
# Wrong ids soon become known ones, so these signals fade while bad data still arrives. Their change goes on while the
# deviation is above this many typical ones and above this share of the slack.
_FADING = ("unknown_users", "unknown_items")
_FAINT_DEVIATIONS = 2.0
_FAINT_SHARE_OF_SLACK = 0.2

_JOINING_MILLISECONDS = 60_000
"""Changes this close together count as one. Workers take partitions in turn, which breaks a change into pieces."""


class MixChange(msgspec.Struct):
    """A stretch of events in which one signal was far from its usual level."""

    signal: MixSignal
    usual: float
    first: int
    """An arrival time, in epoch milliseconds, before the change began."""
    last: int = 0
    """One after it ended, or the latest so far."""
    total: float = 0.0
    """The sum of the values of the unusual windows."""
    windows: int = 0
    seen_at: float = 0.0
    """When it last showed, in epoch seconds."""

    @property
    def value(self) -> float:
        """The signal's mean over the unusual windows."""
        return self.total / self.windows

    @property
    def events(self) -> int:
        """The number of events in the unusual windows."""
        return self.windows * WINDOW

    def joined(self, other: "MixChange") -> "MixChange":
        """Return one change that covers this one and a later one of the same signal."""
        return msgspec.structs.replace(
            self,
            first=min(self.first, other.first),
            last=max(self.last, other.last),
            total=self.total + other.total,
            windows=self.windows + other.windows,
            seen_at=max(self.seen_at, other.seen_at),
        )


def episodes(changes: Iterable[MixChange]) -> list[list[MixChange]]:
    """Group changes by time, oldest first, with at most one for each signal in a group."""
    groups: list[dict[MixSignal, MixChange]] = []
    end = -math.inf
    for change in sorted(changes, key=lambda change: (change.first, change.signal)):
        if change.first > end + _JOINING_MILLISECONDS:
            groups.append({})
        earlier = groups[-1].get(change.signal)
        groups[-1][change.signal] = earlier.joined(change) if earlier else change
        end = max(end, change.last)
    return [list(group.values()) for group in groups]


class UsualLevel(msgspec.Struct):
    """What is normal for a signal: its latest values, and how far values have lain from the level of their time."""

    values: list[float] = []
    deviations: list[float] = []
    learned_at: float = 0.0
    level: float = 0.0
    typical_deviation: float = 0.0
    """The root mean square of `deviations`."""

    def limit(self) -> float:
        """Return the score that confirms a change. It is higher while few windows show how much the signal varies."""
        return _LIMIT_IN_DEVIATIONS * self.typical_deviation * (1 + _YOUNG_WINDOWS / len(self.deviations))

    def wants_sample(self, now: float) -> bool:
        """Tell whether to learn a window. Once full it takes only samples, so that it spans hours, not seconds."""
        return len(self.deviations) < REMEMBERED_WINDOWS or now - self.learned_at >= DAY / REMEMBERED_WINDOWS

    def learn(self, value: float, deviation: float, now: float) -> None:
        """Add a usual value, and how far it lay from the level before it."""
        # The first value has no level to deviate from.
        deviation = max(deviation, 0.0) if self.values else 0.0
        self.deviations = [*self.deviations, deviation][-REMEMBERED_WINDOWS:]
        self.values = [*self.values, value][-_LEVEL_WINDOWS:]
        self.level = statistics.median(self.values)
        self.typical_deviation = math.hypot(*self.deviations) / math.sqrt(len(self.deviations))
        self.learned_at = now


class Detector(msgspec.Struct):
    """The CUSUM of one signal. A share counts as changed only when it rises, and the mean rating either way."""

    signal: MixSignal
    baseline: UsualLevel = msgspec.field(default_factory=UsualLevel)
    change: MixChange | None = None
    """The change that is suspected or under way."""
    confirmed_at: float | None = None
    score: float = 0.0
    subject: int = 0
    """The `Window.subject` of the last unusual window."""
    held: list[float] = []
    """The values of a suspected change, to be learned if it comes to nothing."""
    calm: int = 0
    """Usual windows since the last unusual one."""
    previous_first: int | None = None
    """When the previous window began. A change may have begun inside it, unnoticed."""

    def add(self, window: Window, least_change: float, now: float, *, learn: bool) -> MixChange | None:
        """Judge the next window, and return a change that it has ended. With `learn`, a usual one is learned."""
        ended = None
        if self.confirmed_at is not None:
            ended = self._follow_change(window, least_change, now)
        elif len(self.baseline.values) >= _FEWEST_LEARNED:
            self._look_for_change(window, least_change, now, learn)
        elif learn:
            self.learn(window.value, now)
        self.previous_first = window.first
        return ended

    def learn(self, value: float, now: float) -> None:
        """Take a value as normal."""
        self.baseline.learn(value, self._deviation(value), now)

    def confirmed(self) -> MixChange | None:
        """Return the confirmed change that is under way, if any."""
        return None if self.confirmed_at is None else self.change

    def is_disturbed(self) -> bool:
        """Tell whether a change, confirmed or not, has lasted longer than a burst."""
        return self.change is not None and self.change.windows >= _FEWEST_UNUSUAL

    def extend(self, arrival: int) -> None:
        """Let a change that showed in the last window reach this later arrival, as its end may lie before that."""
        if self.change is not None and not self.calm:
            self.change.last = max(self.change.last, arrival)

    def _look_for_change(self, window: Window, least_change: float, now: float, learn: bool) -> None:
        """While no change is confirmed: add the window to the score, and confirm one if that passes the limit."""
        excess = self._deviation(window.value) - self._slack(least_change)
        if excess > 0 and window.subject != self.subject:
            # Busy users who follow one another are no flood, so their scores do not add up.
            self._dismiss(now, learn)
            self.subject = window.subject
        self.score = max(self.score + excess, 0.0)
        self.held = [*self.held, window.value][-_LEVEL_WINDOWS:]
        if not self.score:
            self._dismiss(now, learn)
        elif excess > 0:
            self._count(window, now)
            if self.is_disturbed() and self.score > self.baseline.limit():
                self.confirmed_at = now

    def _follow_change(self, window: Window, least_change: float, now: float) -> MixChange | None:
        """While a change is confirmed: see whether the window continues it. Returns the change once it is over."""
        assert self.change is not None
        assert self.confirmed_at is not None
        change = self.change
        deviation = self._deviation(window.value) if window.subject == self.subject else 0.0
        slack = self._slack(least_change)
        faint = max(_FAINT_DEVIATIONS * self.baseline.typical_deviation, _FAINT_SHARE_OF_SLACK * slack)
        self.extend(window.last)
        if deviation > max(slack, _LASTING_SHARE * self._deviation(change.value)):
            self._count(window, now)
        elif self.signal in _FADING and deviation > faint:
            self._prolong(change, window, now)
        else:
            self.calm += 1
        if not self.calm and now - self.confirmed_at > DAY:
            # It has lasted for a day, so it is the new normal, which is learned from scratch.
            self.baseline = UsualLevel()
        elif self.calm < _CALM_TO_END:
            return None
        self._dismiss(now, learn=False)
        return change

    def _dismiss(self, now: float, learn: bool) -> None:
        """Drop the current change, and start the sum again."""
        if learn:
            for value in self.held:
                self.learn(value, now)
        self.held = []
        self.score = 0.0
        self.change = None
        self.confirmed_at = None

    def _count(self, window: Window, now: float) -> None:
        """Add an unusual window to the change, which it may begin."""
        if self.change is None:
            first = window.first if self.previous_first is None else self.previous_first
            self.change = MixChange(self.signal, self.baseline.level, first)
        self.change.total += window.value
        self.change.windows += 1
        self._prolong(self.change, window, now)

    def _prolong(self, change: MixChange, window: Window, now: float) -> None:
        """Make the change cover the window."""
        # Partitions are read at different speeds, so a later window can hold earlier arrivals.
        change.first = min(change.first, window.first)
        change.last = max(change.last, window.last)
        change.seen_at = now
        self.calm = 0

    def _deviation(self, value: float) -> float:
        difference = value - self.baseline.level
        return abs(difference) if self.signal == "mean_rating" else difference

    def _slack(self, least_change: float) -> float:
        """Return the deviation that a window may have without adding to the score."""
        return max(least_change, self.baseline.typical_deviation)
