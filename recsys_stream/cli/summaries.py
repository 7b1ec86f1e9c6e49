"""The sentences with which several commands report a file that was read or a model that was trained."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recsys_stream.schema.table import EventTable
    from recsys_stream.storage.redis.retrains import Outcome


def describe_size(events: "EventTable") -> str:
    """A phrase that counts the events, their users and their items."""
    return f"{len(events):,} events of {len(events.user_ids):,} users on {len(events.item_ids):,} items"


def describe_skipped(skipped: dict[str, int]) -> list[str]:
    """A sentence for each reason for which rows of a file were left out."""
    return [f"Left out {count:,} rows: {reason}." for reason, count in skipped.items()]


def describe_retrain(outcome: "Outcome") -> str:
    """Say that a new model is live, or why the quality gate rejected it."""
    whose = "" if outcome.variant == "default" else f" for variant {outcome.variant}"
    if outcome.model:
        return f"Trained model {outcome.model}{whose} in {outcome.seconds:.1f} s. The lists use it."
    return f"The new model{whose} was rejected, and the live one stays: {outcome.reason}. `retrain --force` overrides."
