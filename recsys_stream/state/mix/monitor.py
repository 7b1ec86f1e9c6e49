"""The bad-data monitor: a change detector for each signal of the mix of events, and the changes that they have found.

A system has one monitor, stored in Redis. Workers feed it the stream, an import has it judge a file, and
`monitoring/mix_alerts.py` words what it reports as alerts.
"""

import copy
import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple, get_args

import msgspec
import numpy as np

from recsys_stream.schema.arrays import Records
from recsys_stream.state.mix.cusum import DAY, REMEMBERED_WINDOWS, Detector, MixChange, episodes
from recsys_stream.state.mix.observations import OBSERVATION
from recsys_stream.state.mix.windows import WINDOW, MixSignal, Window, left_over, measure_events, measure_ratings

REMEMBERED_EVENTS = REMEMBERED_WINDOWS * WINDOW
"""How many past events it takes to learn what is normal in full."""

# The least change that counts, however steady a signal has been: a share of the events, or of the range of ratings.
# They were chosen on replays of five public data sets. In MovieTweetings, for example, one film's share rises by 20
# points for 1,500 events, and that of new users by 14.
_LEAST_CHANGES: dict[MixSignal, float] = {
    "unknown_users": 0.15,
    "unknown_items": 0.1,
    "top_user": 0.2,
    "top_item": 0.25,
    "mean_rating": 0.1,
}
# A bound on the stored monitor's size. A judgement.
_MOST_ENDED_CHANGES = 100


class Monitor(msgspec.Struct):
    """Judges observations of events. `now` is in epoch seconds.

    Its result depends on the order of the observations, and not on how they are batched.
    """

    detectors: dict[MixSignal, Detector] = msgspec.field(
        default_factory=lambda: {signal: Detector(signal) for signal in get_args(MixSignal)}
    )
    waiting_events: bytes = b""
    """The observations that do not fill a window yet."""
    waiting_ratings: bytes = b""
    """The same for ratings, which have windows of their own."""
    rating_range: tuple[float, float] | None = None
    """The lowest and highest rating seen."""
    ended: list[MixChange] = []
    """The stream's recent changes that are over."""
    imports: dict[str, list[MixChange]] = {}
    """The changes that each imported file has shown, by its name."""
    imported_at: int = 0
    """When the last import was made, in epoch milliseconds."""
    imports_changed_since: float | None = None
    """When the first of an unbroken series of imports that showed changes was made."""

    def add(self, observations: Records, now: float) -> None:
        """Judge the next observations of the stream."""
        self._judge(observations, now, live=True)
        self.ended = _consolidated(self.ended, now)[-_MOST_ENDED_CHANGES:]
        self.imports = self.import_changes(now)

    def judge_import(self, observations: Records, now: float) -> "ImportVerdict":
        """Compare a file with what is normal, and change nothing. A system's first events define what is normal."""
        detectors = {signal: Detector(signal, copy.deepcopy(own.baseline)) for signal, own in self.detectors.items()}
        scratch = Monitor(detectors, rating_range=self.rating_range)
        if not any(detector.baseline.values for detector in detectors.values()):
            scratch.learn(observations, now)
            return ImportVerdict([], scratch)
        scratch._judge(observations, now, live=False)
        changes = scratch.stream_changes(now)
        if not changes:
            return ImportVerdict([], scratch)
        if self.imports_changed_since is None or now - self.imports_changed_since <= DAY:
            return ImportVerdict(changes, None)
        # Files have been like this for more than a day, and nobody has undone them.
        renewed = Monitor()
        renewed.learn(observations, now)
        return ImportVerdict(changes, renewed)

    def add_import(self, name: str, verdict: "ImportVerdict", now: float) -> None:
        """Take in the verdict on a file. This is quick, whatever the file's size."""
        # Undoing a period also undoes the imports in it, so a change that shows later must not reach back to this one.
        self.imported_at = math.ceil(now * 1000)
        for detector in self.detectors.values():
            detector.previous_first = None
        if verdict.changes:
            self.imports[name] = verdict.changes
        if verdict.normal is not None:
            self.imports_changed_since = None
            self.rating_range = verdict.normal.rating_range
            for signal, detector in self.detectors.items():
                detector.baseline = verdict.normal.detectors[signal].baseline
        elif self.imports_changed_since is None:
            self.imports_changed_since = now

    def learn(self, observations: Records, now: float) -> None:
        """Take past events as normal, without judging them."""
        observations = observations[-REMEMBERED_EVENTS:]
        ratings = _ratings_among(observations)
        self._widen_range(ratings)
        for signal, window in _windows(observations, ratings):
            self.detectors[signal].learn(window.value, now)

    def stream_changes(self, now: float) -> list[MixChange]:
        """Return the changes that showed in the stream within the last day."""
        confirmed = [detector.confirmed() for detector in self.detectors.values()]
        under_way = [change for change in confirmed if change is not None]
        return _consolidated(self.ended + under_way, now)

    def needs(self, observations: Records) -> bool:
        """Tell whether adding these now could alter what is reported: they fill a window, or prolong a change."""
        waiting = max(len(self.waiting_events), len(self.waiting_ratings)) // OBSERVATION.itemsize
        return waiting + len(observations) >= WINDOW or any(map(Detector.confirmed, self.detectors.values()))

    def import_changes(self, now: float) -> dict[str, list[MixChange]]:
        """Return the changes of the files that were imported within the last day, by file name."""
        return {name: changes for name, changes in self.imports.items() if _consolidated(changes, now)}

    def _judge(self, observations: Records, now: float, *, live: bool) -> None:
        """Give each whole window to its detector, and keep the rest. Unless `live`, every usual one is learned."""
        events = _joined(self.waiting_events, observations)
        ratings = _joined(self.waiting_ratings, _ratings_among(observations))
        self._widen_range(ratings)
        low, high = self.rating_range or (0.0, 0.0)
        least_changes = _LEAST_CHANGES | {"mean_rating": _LEAST_CHANGES["mean_rating"] * (high - low)}
        for signal, measured in _windows(events, ratings):
            spans_import = measured.first < self.imported_at <= measured.last
            window = measured._replace(first=self.imported_at) if spans_import else measured
            detector = self.detectors[signal]
            learn = (not live or detector.baseline.wants_sample(now)) and not self._another_is_disturbed(signal)
            ended = detector.add(window, least_changes[signal], now, learn=learn)
            if ended is not None:
                self.ended.append(ended)
        events = left_over(events)
        ratings = left_over(ratings)
        for signal, detector in self.detectors.items():
            waiting = ratings if signal == "mean_rating" else events
            detector.extend(int(waiting["arrival"].max(initial=0)))
        self.waiting_events = events.tobytes()
        self.waiting_ratings = ratings.tobytes()

    def _another_is_disturbed(self, signal: MixSignal) -> bool:
        """Tell whether another signal shows bad data. That can distort this one too, so it must not learn meanwhile."""
        return any(other.is_disturbed() for other in self.detectors.values() if other.signal != signal)

    def _widen_range(self, ratings: Records) -> None:
        if len(ratings):
            extremes = [float(ratings["rating"].min()), float(ratings["rating"].max()), *(self.rating_range or ())]
            self.rating_range = min(extremes), max(extremes)


class ImportVerdict(NamedTuple):
    """What the monitor found in a file."""

    changes: list[MixChange]
    normal: Monitor | None
    """A monitor whose baselines have learned from the file, unless the file is suspect."""


class _Filled(NamedTuple):
    """A whole window, and the position of the event that filled it."""

    position: int
    signal: MixSignal
    window: Window


def _windows(events: Records, ratings: Records) -> Iterator[tuple[MixSignal, Window]]:
    """Return all whole windows, in the order in which they filled. Both arrays end at the same point of the stream."""
    filled = [
        _Filled(number * WINDOW - 1, signal, window)
        for signal, windows in measure_events(events).items()
        for number, window in enumerate(windows, 1)
    ]
    # A rating that is older than `events` cannot be the last of a window that fills now.
    rated_rows = np.flatnonzero(~np.isnan(events["rating"]))
    n_older = len(ratings) - len(rated_rows)
    for number, window in enumerate(measure_ratings(ratings), 1):
        position = int(rated_rows[number * WINDOW - 1 - n_older])
        filled.append(_Filled(position, "mean_rating", window))
    return ((signal, window) for _, signal, window in sorted(filled))


def _ratings_among(observations: Records) -> Records:
    ratings: Records = observations[~np.isnan(observations["rating"])]
    return ratings


def _joined(waiting: bytes, observations: Records) -> Records:
    return np.frombuffer(waiting + observations.tobytes(), OBSERVATION)


def _consolidated(changes: list[MixChange], now: float) -> list[MixChange]:
    """Return the changes of the last day, with the pieces of each joined."""
    return list(chain.from_iterable(episodes(change for change in changes if now - change.seen_at < DAY)))
