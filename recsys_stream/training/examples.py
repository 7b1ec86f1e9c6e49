"""The examples that the blend is learned from.

An example is a time at which a user chose one or more items, new to them or not. Recent events are replayed through the
code that serves, to get the candidates and signals that the user would have been offered just before. `blend_fit.py`
and `return_fit.py` then learn to put the chosen candidates first.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.blocks import Blocks
from recsys_stream.params import Params
from recsys_stream.ranking.fold_in import FoldedUsers, with_new_items
from recsys_stream.ranking.scorers.blend import BlendScorer
from recsys_stream.ranking.seen import OWN_CANDIDATES, may_return, with_seen
from recsys_stream.ranking.signals.registry import SIGNALS
from recsys_stream.ranking.signals.returns import RETURN_SIGNALS
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask, Records
from recsys_stream.schema.entry import take_entries
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions, first_at, ranges, running_total
from recsys_stream.schema.progress import Progress
from recsys_stream.schema.query import Seen
from recsys_stream.state.past import interactions_in, only_events
from recsys_stream.state.statistics.live import changes_between, oldest_first
from recsys_stream.state.touches import event_gains
from recsys_stream.training.blend_fit import sample_examples
from recsys_stream.training.return_fit import OwnExamples
from recsys_stream.training.softmax_fit import Examples

# To bound memory, examples are folded in and described this many at a time, and changes applied this many at a time.
_BLOCK_EXAMPLES = 128
_BLOCK_CHANGES = 10_000
# With fewer examples of new users than this, two in every `_CUT_PERIOD` are made to look new. Both are judgements.
_FEWEST_NEW_USERS = 20
_CUT_PERIOD = 20


class TrainingExamples(NamedTuple):
    """Examples in order of time, as event numbers in the training data. Each array has an entry for each example.

    The user's history until then is `history_starts:choice_starts`, and they chose `choice_starts:choice_ends`.
    """

    history_starts: Longs
    choice_starts: Longs
    choice_ends: Longs


class Replayed(NamedTuple):
    """The candidates of each example, with their signals and the user's choices among them."""

    new: Examples
    own: OwnExamples | None
    """None where users do not repeat items."""

    def n_useful(self) -> int:
        """In how many examples a candidate was chosen."""
        has_choice = self.new.chosen.any(axis=1)
        if self.own is not None:
            has_choice |= self.own.repeated.any(axis=1)
        return int(np.count_nonzero(has_choice))


def examples_of(data: Interactions, chosen: Longs) -> TrainingExamples:
    """The examples that hold the `chosen` events. Events of one user and time, as in a basket, make one example."""
    times = data.events["time"]
    starts_group = np.diff(times, prepend=times[:1] - 1) != 0
    starts_group[data.event_starts[data.event_starts < len(times)]] = True
    bounds = np.append(np.flatnonzero(starts_group), len(times))
    groups = np.unique(np.searchsorted(bounds, chosen, side="right") - 1)
    groups = groups[np.argsort(times[bounds[groups]], kind="stable")]
    choice_starts = bounds[groups]
    users = np.searchsorted(data.event_starts, choice_starts, side="right") - 1
    return TrainingExamples(data.event_starts[users], choice_starts, bounds[groups + 1])


def changes_since(data: Interactions, in_tail: Mask, params: Params) -> Records:
    """The changes that the events `in_tail` made to the statistics, each at the time when it would have been made.

    A row is added by its first event, and changes with each later one that brings it a new type. Those changes are
    found in rounds, which add every row's second type, then every row's third, and so on.
    """
    rows = data.rows_of_events()
    is_first_of_row = _is_first(rows)
    is_applied = ~in_tail | is_first_of_row
    before = only_events(data, is_applied)
    rounds = [changes_between(only_events(data, ~in_tail), before, params)]
    waiting = np.flatnonzero(_is_first(rows * Kind.RETRACT + data.events["kind"]) & ~is_applied)
    while len(waiting):
        is_next = _is_first(rows[waiting])
        is_applied[waiting[is_next]] = True
        waiting = waiting[~is_next]
        after = only_events(data, is_applied)
        changes = changes_between(before, after, params)
        # A round has moved other rows to later times, so the rows that came earlier are counted from the events.
        firsts = data.event_starts[changes["user"] - 1]
        ends = first_at(data.events["time"], firsts, data.event_starts[changes["user"]], changes["time"])
        rows_so_far = running_total(is_first_of_row)
        changes["depth"] = np.maximum(rows_so_far[ends] - rows_so_far[firsts] - 1, 0)
        rounds.append(changes)
        before = after
    return oldest_first(np.concatenate(rounds))


def _is_first(keys: Longs) -> Mask:
    """Whether each key occurs there for the first time."""
    is_first = np.zeros(len(keys), np.bool_)
    is_first[np.unique(keys, return_index=True)[1]] = True
    return is_first


def sample_evenly(
    data: Interactions, examples: TrainingExamples, most: int, blocks: Blocks
) -> tuple[Interactions, TrainingExamples]:
    """At most `most` of all blocks' examples, evenly spread in order of time, and the histories that they refer to."""
    by_time = np.argsort(blocks.join(data.events["time"][examples.choice_starts]), kind="stable")
    n_kept = min(len(by_time), most)
    kept = by_time[np.arange(n_kept) * len(by_time) // n_kept]

    # This block's part of the sample.
    n_own = len(examples.choice_starts)
    positions = np.sort(kept) - blocks.before(n_own)
    positions = positions[(positions >= 0) & (positions < n_own)]
    own = TrainingExamples(*(column[positions] for column in examples))

    # Examples of one user share one copy of the history. `shifts` take event numbers from `data` to the joined copies.
    user_starts, user_of_example = np.unique(own.history_starts, return_inverse=True)
    user_ends = data.event_starts[np.searchsorted(data.event_starts, user_starts, side="right")]
    copied = ranges(user_starts, user_ends)
    shifts = copied.starts[user_of_example] + blocks.before(len(copied.places)) - own.history_starts

    starts = running_total(blocks.join(np.diff(copied.starts)))
    joined = interactions_in(starts, blocks.join(take_entries(data.events, copied.places)))
    in_time_order = np.argsort(np.argsort(kept))
    return joined, TrainingExamples(*(blocks.join(column + shifts)[in_time_order] for column in own))


def with_new_users(examples: TrainingExamples) -> TrainingExamples:
    """Where hardly any user is new, cut some histories to no event or one, so that new users' weights are learned."""
    history_starts = examples.history_starts
    if np.count_nonzero(examples.choice_starts == history_starts) >= _FEWEST_NEW_USERS:
        return examples
    events_kept = np.arange(len(history_starts)) % _CUT_PERIOD
    shortened = np.maximum(history_starts, examples.choice_starts - events_kept)
    return examples._replace(history_starts=np.where(events_kept < 2, shortened, history_starts))


def collect_examples(
    scorer: BlendScorer,
    data: Interactions,
    changes: Records,
    examples: TrainingExamples,
    rng: np.random.Generator,
    progress: Progress,
) -> Replayed:
    """Replay the examples, and note which candidates were chosen in each."""
    model = scorer.state.model
    n_examples = len(examples.choice_starts)
    gains = event_gains(data, model.weighting)
    replayed = enumerate(replay(scorer, data, changes, examples))
    new_blocks = []
    own_examples = _blank_own_examples(n_examples, data) if model.returns.repeats else None
    gain_by_item = np.zeros(len(scorer.state.items), np.float32)

    def gains_of(items: Ints, example: int, event_gains: Floats) -> Floats:
        """How much the choice of each of these items counts in the example.

        A basket of n items counts as √n, so that a few bulk orders do not decide everybody's lists.
        """
        events = slice(examples.choice_starts[example], examples.choice_ends[example])
        chosen = data.events["item"][events]
        np.maximum.at(gain_by_item, chosen, event_gains[events])
        found = gain_by_item[items] / np.float32(np.sqrt(len(chosen)))
        gain_by_item[chosen] = 0
        return found

    for first in range(0, n_examples, _BLOCK_EXAMPLES):
        block = []
        for example, user in islice(replayed, _BLOCK_EXAMPLES):
            offer = None if user.own is None else scorer.offer(user)
            found = scorer.candidates(user) if offer is None else offer.found
            new = slice(None if offer is None else offer.n_new)
            # Not the whole offer is kept, because it has a score for every item.
            chosen = gains_of(found.items[:, new], example, gains.of_touch)
            block.append((found.counts, found.signals[:, :, new], found.contexts, chosen))
            if own_examples is not None and offer is not None:
                own = slice(offer.own.counts[0])
                items = offer.own.items[0, own]
                rows = offer.own.rows[0, own]
                own_examples.signals[example, :, own] = offer.own_signals()[0, :, own]
                own_examples.is_real[example, own] = True
                own_examples.may_return[example, own] = may_return(user, model)[rows]
                own_examples.returned[example, own] = gains_of(items, example, gains.of_touch)
                own_examples.repeated[example, own] = gains_of(items, example, gains.of_event)
        counts, signals, contexts, choices = map(np.concatenate, zip(*block, strict=True))
        new_blocks.append(sample_examples(counts, signals, contexts, choices, rng))
        progress("blend", first + len(block), n_examples)
    return Replayed(Examples(*map(np.concatenate, zip(*new_blocks, strict=True))), own_examples)


def _blank_own_examples(n_examples: int, data: Interactions) -> OwnExamples:
    shape = (n_examples, min(OWN_CANDIDATES, int(np.diff(data.starts).max())))
    return OwnExamples(
        signals=np.zeros((n_examples, len(RETURN_SIGNALS) + len(SIGNALS), shape[1]), np.float32),
        is_real=np.zeros(shape, np.bool_),
        may_return=np.zeros(shape, np.bool_),
        returned=np.zeros(shape, np.float32),
        repeated=np.zeros(shape, np.float32),
    )


def replay(
    scorer: BlendScorer, data: Interactions, changes: Records, examples: TrainingExamples
) -> Iterator[FoldedUsers]:
    """Each example's user, given once the statistics have had all `changes` with a strictly earlier time."""
    state = scorer.state
    seen: Seen = "allow" if state.model.returns.repeats else "exclude"
    n_earlier = np.searchsorted(changes["time"], data.events["time"][examples.choice_starts]).tolist()
    n_applied = 0
    for end, folded in zip(n_earlier, _users_before(scorer, data, examples), strict=True):
        for first in range(n_applied, end, _BLOCK_CHANGES):
            state.statistics.apply(changes[first : min(first + _BLOCK_CHANGES, end)], len(state.items))
        n_applied = end
        scorer.refresh()
        yield with_seen(with_new_items(folded, state.live_factors), seen, state.model)


def _users_before(scorer: BlendScorer, data: Interactions, examples: TrainingExamples) -> Iterator[FoldedUsers]:
    """Each example's user, folded in from the history that they had until then."""
    for first in range(0, len(examples.choice_starts), _BLOCK_EXAMPLES):
        block = slice(first, first + _BLOCK_EXAMPLES)
        earlier = ranges(examples.history_starts[block], examples.choice_starts[block])
        users = scorer.fold_in(interactions_in(earlier.starts, take_entries(data.events, earlier.places)))
        for n in range(users.data.n_users):
            yield users.between(n, n + 1)
