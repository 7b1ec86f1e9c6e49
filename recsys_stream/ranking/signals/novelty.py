"""The novelty signals: how new an item is. They have no fixed weights, so only learning makes them count.

age = the share of all history rows that came after the item's first, from 0 to 1
youth = 0.02 / (0.02 + age)
unknown_to_model = 1 if the item had no events in training, else 0
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing
from recsys_stream.ranking.signals.signal import Signal, SignalInputs, SignalRows
from recsys_stream.schema.arrays import Floats
from recsys_stream.state.statistics.trends import BORN, COUNT, NOW, ROWS

# The age at which youth has fallen to a half. A judgement, not a measurement.
_HALF_YOUNG_AGE = np.float32(0.02)


@borrowing
def _novelty_signals(inputs: SignalInputs, row: SignalRows, signals: Floats) -> None:
    items = inputs.items
    trends = inputs.trends
    known = inputs.factors.known
    now = trends.clock[NOW]
    n_rows = trends.clock[ROWS]
    for n in range(len(items)):
        item = np.uint32(items[n])
        age = np.float32(max(now - trends.totals[BORN, item], 0.0) / (n_rows + 1))
        signals[row.age, n] = age
        signals[row.youth, n] = _HALF_YOUNG_AGE / (_HALF_YOUNG_AGE + age)
        signals[row.unknown_to_model, n] = not (item < len(known) and known[item])
    if inputs.has_cold_items:
        _mask_novelty(inputs, row, signals)


@borrowing
def _mask_novelty(inputs: SignalInputs, row: SignalRows, signals: Floats) -> None:
    """Turn the novelty signals off for items with no events.

    The blend learns what novelty is worth from items that users have begun to choose, which says nothing about these.
    """
    items = inputs.items
    for n in range(len(items)):
        if inputs.trends.tallies[COUNT, items[n]] == 0:
            signals[row.age, n] = 1
            signals[row.youth, n] = 0
            signals[row.unknown_to_model, n] = 0


AGE = Signal("age", _novelty_signals, part="novelty")
YOUTH = Signal("youth", _novelty_signals, part="novelty")
UNKNOWN_TO_MODEL = Signal("unknown_to_model", _novelty_signals, part="novelty")
