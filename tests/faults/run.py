"""A seeded stream through a scenario with faults striking while it runs, and a count of what was lost or doubled."""

import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass

from recsys_stream.datasets import power_law_events
from tests.faults.scenario import Scenario
from tests.harness import eventually, messages, plain_state


@dataclass
class Report:
    events: int
    faults: Counter
    lost: int
    counted_twice: int
    wrong_counts: int
    recoveries: list
    """Seconds from a worker's death until every event sent just after it was in the lists."""


def run_faults(folder, n_events, n_faults, seed=0, say=lambda line: None, start=Scenario):
    """Every kind of fault strikes once, in a seeded order, before any strikes again."""
    events = messages(power_law_events(n_events, max(n_events // 100, 200), 1000, seed))
    with ExitStack() as running:
        scenario = start(folder, running, seed)
        share = len(events) // (n_faults + 1)
        # Some events come again as other ratings, so that applying one twice or out of order would show.
        again = [e | {"rating": 1.0, "timestamp": e["timestamp"] + 1} for e in scenario.rng.sample(events, share // 2)]
        scenario.waiting = events + again
        scenario.rng.shuffle(scenario.waiting)
        eventually(scenario.caught_up, 300)
        scenario.send(share + len(again))
        kinds = scenario.FAULTS
        struck = Counter()
        order = [fault for _ in range(0, n_faults, len(kinds)) for fault in scenario.rng.sample(kinds, len(kinds))]
        for fault in order[:n_faults]:
            eventually(scenario.caught_up, 300)
            say(f"{struck.total() + 1:4} {time.strftime('%X')} {fault.__name__}")
            fault(scenario, share)
            struck[fault.__name__] += 1
        scenario.send(len(scenario.waiting))
        eventually(scenario.caught_up, 300)
        return _compare(scenario, struck)


def _entries(state):
    return Counter((user, entry) for user, history in state["histories"].items() for entry in history)


def _compare(scenario, struck):
    found = scenario.state()
    expected = plain_state(scenario.sent)
    found_entries = _entries(found)
    expected_entries = _entries(expected)
    surplus = scenario.store.counts()["events"] - len(scenario.sent) - scenario.outdated
    return Report(
        events=len(scenario.sent),
        faults=struck,
        lost=(expected_entries - found_entries).total() + max(-surplus, 0),
        counted_twice=(found_entries - expected_entries).total() + max(surplus, 0),
        wrong_counts=len(found["counts"].items() ^ expected["counts"].items()),
        recoveries=scenario.recoveries,
    )
