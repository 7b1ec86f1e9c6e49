"""The five tasks of `evaluate` on public data sets, with our defaults beside each task's rule of thumb."""

import gzip
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.results import QUICK, Results
from benchmarks.scores import record, sized, two_at_a_time
from recsys_stream.datasets import FileOptions, read_events
from recsys_stream.evaluation.model_setup import Setup
from recsys_stream.evaluation.tasks.cart import cart
from recsys_stream.evaluation.tasks.next_basket import next_basket
from recsys_stream.evaluation.tasks.next_click import Click, score_clicks
from recsys_stream.evaluation.tasks.next_item import next_item
from recsys_stream.evaluation.tasks.returns import returns
from recsys_stream.evaluation.tasks.scoring import TaskResult, sampled
from recsys_stream.schema.event import SECOND, Kind
from recsys_stream.schema.table import EventTable

# Diginetica's published split has no times. Its visits start a minute apart, with a view every half minute.
LAST_VISIT = 1_700_000_000 * SECOND
VISIT_STEP = 60 * SECOND
VIEW_STEP = 30 * SECOND
QUICK_CLICKS = 100


def diginetica_views() -> EventTable:
    events = sized(datasets.sequences("diginetica"))
    places = np.arange(len(events)) - np.searchsorted(events.users, events.users)
    starts = LAST_VISIT - VISIT_STEP * (len(events.user_ids) - events.users.astype(np.int64))
    return replace(events, kinds=np.full_like(events.kinds, Kind.VIEW), times=starts + VIEW_STEP * places)


def diginetica_clicks() -> list[Click]:
    """The published test cases. A visit's are on consecutive lines, each one view shorter than the one before."""
    with gzip.open(datasets.folder("diginetica") / "tests.txt.gz", "rt") as lines:
        cases = [line.split() for line in lines]
    clicks: list[Click] = []
    visitor = 0
    for views in cases:
        if clicks and views != clicks[-1].viewed:
            visitor += 1
        clicks.append(Click(visitor, views[:-1], views[-1]))
    return clicks[:QUICK_CLICKS] if QUICK else list(sampled(clicks))


def deskdrop() -> EventTable:
    """Bookmarks, comments and follows count as likes."""
    log = pd.read_csv(datasets.folder("deskdrop") / "interactions.csv.gz", dtype={"personId": str, "contentId": str})
    log["eventType"] = np.where(log.eventType == "VIEW", "view", "like")
    return sized(read_events(log, FileOptions(user_column="personId", item_column="contentId")).events)


TASKS: dict[str, Callable[[], TaskResult]] = {
    "next-item ml-1m": lambda: next_item(sized(datasets.sequences("ml-1m")), Setup(), None),
    "next-item amazon-beauty": lambda: next_item(sized(datasets.sequences("amazon-beauty")), Setup(), None),
    "next-click diginetica": lambda: score_clicks(diginetica_views(), diginetica_clicks(), Setup()),
    "next-basket online-retail": lambda: next_basket(sized(datasets.purchases("online-retail")), Setup()),
    "next-basket complete-journey": lambda: next_basket(sized(datasets.purchases("complete-journey")), Setup()),
    "cart online-retail": lambda: cart(sized(datasets.purchases("online-retail")), Setup()),
    "cart complete-journey": lambda: cart(sized(datasets.purchases("complete-journey")), Setup()),
    "returns deskdrop": lambda: returns(deskdrop(), Setup(), None),
}


def run(task: str) -> TaskResult:
    return TASKS[task]()


def record_task(results: Results, task: str, result: TaskResult) -> None:
    for contender, scores in result.scores.items():
        for measure, estimate in scores.items():
            record(results, f"{task}: {contender}: {measure}", estimate)
    for contender, lead in result.leads.items():
        record(results, f"{task}: {contender}: lead", lead)
    results.record_score(f"{task}: cases", result.cases, decimals=0)


if __name__ == "__main__":
    with Results("tasks") as results:
        for task, result in two_at_a_time(run, TASKS):
            record_task(results, task, result)
