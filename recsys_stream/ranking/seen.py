"""Which of a user's own items may be listed, under each value of the read parameter `seen`.

    auto      those that were only viewed, clicked, carted or bought, if the model has seen users come back to such
    exclude   none
    allow     all but the disliked
    only      as allow, and the ranker lists nothing else

Under auto, the setting `ranking.repeat_purchases` overrides the model for bought items.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.model.returns import BOUGHT, LOOKED, PURCHASED
from recsys_stream.numerics.jit import kernel
from recsys_stream.ranking.fold_in import FoldedUsers, OwnRows
from recsys_stream.schema.arrays import Floats, Ints, Mask, Words
from recsys_stream.schema.query import Seen
from recsys_stream.state.weights import repeating_kinds

# The most items of a user's own history that the second stage orders. Any others come after the candidates. In a list
# of nothing else there is room for more.
OWN_CANDIDATES = 64
_OWN_CANDIDATES_ALONE = 1024


class ReturnRule(NamedTuple):
    """Which rows may return in a later visit, under one model."""

    comes_back: Mask
    """`Returns.comes_back`"""
    repeating_kinds: int
    """A row may have no other types of event than these."""
    overrides_purchases: bool
    """Whether `purchases_return` decides for all bought items."""
    purchases_return: bool

    @classmethod
    def of(cls, model: Model) -> "ReturnRule":
        """The rule of this model and its settings."""
        ranking = model.params.ranking
        comes_back = model.returns.comes_back
        return cls(
            comes_back=comes_back,
            repeating_kinds=repeating_kinds(ranking),
            overrides_purchases=ranking.repeat_purchases is not None,
            # Where nobody buys anything again there is nothing to learn from, and a bought item competes as a new one.
            purchases_return=bool(ranking.repeat_purchases and comes_back[BOUGHT, -1]),
        )


def with_seen(users: FoldedUsers, seen: Seen, model: Model) -> FoldedUsers:
    """The users, with their rows marked for such a list.

    A fold-in has marked them as for `auto` with a model that knows no returns, so that case costs nothing.
    """
    returns = model.returns
    returns_later = returns.in_later_visits
    if seen == "auto":
        if not returns_later:
            return users
        returning, left_out, reserved = _marked(users, model)
        own = OwnRows(returning, reserved, most=OWN_CANDIDATES, later=True)
        return users._replace(seen=left_out, own=own)
    every_row = np.ones(len(users.data), np.bool_)
    if seen == "exclude":
        return users._replace(seen=every_row)
    disliked = users.weights < 0
    if seen == "only":
        own = OwnRows(~disliked, every_row, most=_OWN_CANDIDATES_ALONE, later=returns_later or not returns.repeats)
    else:
        own = OwnRows(~disliked & returns.repeats, every_row, most=OWN_CANDIDATES, later=False)
    return users._replace(seen=disliked, own=own)


def may_return(users: FoldedUsers, model: Model) -> Mask:
    """[rows]: whether the row's item is a candidate for a return in a later visit."""
    returning, _, _ = _marked(users, model)
    return returning


def _marked(users: FoldedUsers, model: Model) -> tuple[Mask, Mask, Mask]:
    return mark_returns(users.data.items, users.data.kinds, users.weights, users.seen, ReturnRule.of(model))


@kernel
def mark_returns(items: Ints, kinds: Words, weights: Floats, seen: Mask, rule: ReturnRule) -> tuple[Mask, Mask, Mask]:
    """For each row under auto: whether it may return, whether it is still seen, and whether it is either."""
    returning = np.empty(len(items), np.bool_)
    left_out = np.empty(len(items), np.bool_)
    reserved = np.empty(len(items), np.bool_)
    last_column = rule.comes_back.shape[1] - 1
    for row in range(len(items)):
        state = BOUGHT if kinds[row] & PURCHASED else LOOKED
        comes_back = rule.comes_back[state, min(items[row], last_column)] and not kinds[row] & ~rule.repeating_kinds
        if state == BOUGHT and rule.overrides_purchases:
            comes_back = rule.purchases_return
        returning[row] = comes_back and weights[row] >= 0
        left_out[row] = seen[row] and not returning[row]
        reserved[row] = seen[row] or returning[row]
    return returning, left_out, reserved
