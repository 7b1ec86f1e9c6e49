"""What every scorer reads: one model, and what follows from it, the live statistics and the catalogue.

"Live" means moved by every event, as opposed to the model, which is fixed from one training run to the next.
"""

from operator import is_
from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.model.rating.live_biases import LiveBiases, live_biases
from recsys_stream.ranking.blend_weights import serving_blend, trending_weights
from recsys_stream.ranking.live_factors import LiveItemFactors
from recsys_stream.ranking.shortlist import Shortlist, is_mostly_idle
from recsys_stream.ranking.signals.popularity import trending_clock, update_trending
from recsys_stream.schema.arrays import Floats, Ints
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.live import Statistics


class InputVersions(NamedTuple):
    """How far the inputs of a `ScoringState` had got at its last refresh."""

    statistics: int
    n_items: int
    descriptions: int


class ScoringState:
    """The trending scores, live item factors, live biases and shortlist of one model.

    Others change the statistics, the item index and the catalogue's descriptions in place. `refresh` notices that,
    and derives these again. A scorer that derives more of its own compares `version` to know when to do so. One that
    only keeps references to the arrays compares `layout`.
    """

    trending: Floats
    """[items]: each item's weighted popularity, or -inf if it may not be listed."""

    def __init__(
        self,
        model: Model,
        statistics: Statistics,
        items: ItemIndex,
        live_factors: LiveItemFactors | None = None,
        *,
        uses_shortlist: bool = True,
    ) -> None:
        self.model = model
        self.blend = serving_blend(model.blend)
        """The model's blend, with a weight for every signal. Scorers use it in place of `model.blend`."""
        self.statistics = statistics
        self.items = items
        self.live_factors = live_factors or LiveItemFactors(model)
        self.shortlist: Shortlist | None = None
        """The items that candidates are picked from, or None where every item is scored."""
        self.version = InputVersions(statistics=-1, n_items=-1, descriptions=-1)
        self.layout = 0
        """Rises whenever one of the arrays is replaced, and not just written to."""
        self._arrays: tuple[object, ...] = ()
        self._decay = (-1, -1)
        """The trending clock and the count of compactions, at the last refresh."""
        self._uses_shortlist = uses_shortlist
        self._trending_weights = trending_weights(self.blend)
        self._biases: LiveBiases | None = None
        self.refresh()

    def refresh(self) -> None:
        """Catch up with the statistics, the item index and the descriptions.

        If none of them has changed it writes nothing, so threads may then call it at once.
        """
        statistics = self.statistics
        n_items = len(self.items)
        revision = self.live_factors.descriptions.revision
        version = statistics.version
        if self.version == (version, n_items, revision):
            return
        same_catalogue = self.version.n_items == n_items and self.version.descriptions == revision
        self.version = InputVersions(version, n_items, revision)
        self._biases = None
        statistics.grow(n_items)
        touched = self.live_factors.refresh(statistics)
        self._refresh_trending(touched if same_catalogue else None)
        self._refresh_shortlist()
        self._notice_new_arrays()

    def live_biases(self) -> LiveBiases:
        """The mean rating and the item biases. They are computed on demand, because the blend's lists need neither."""
        if self._biases is None:
            statistics = self.statistics
            self._biases = live_biases(self.live_factors.rating, statistics.rating_counts, statistics.rating_sums)
        return self._biases

    def _refresh_trending(self, touched: Ints | None) -> None:
        """Score the items whose statistics have changed, or with None all, because the catalogue has."""
        factors = self.live_factors
        clock = trending_clock(self.statistics)
        decay = (clock, self.statistics.n_compactions)
        if touched is None:
            self.trending = np.empty(len(self.items), np.float32)
            items = np.arange(len(self.items), dtype=np.int32)
        else:
            # The score of an item that never had an event does not decay.
            items = touched if decay == self._decay else factors.active
        self._decay = decay
        update_trending(factors.live, factors.listable, self._trending_weights, clock, items, self.trending)

    def _refresh_shortlist(self) -> None:
        """A shortlist is used if training made one, or if most of the catalogue has no events."""
        model = self.model
        mostly_idle = is_mostly_idle(self.live_factors, self.version.n_items)
        needs_shortlist = len(model.taste.shortlist) > 0 or (mostly_idle and model.known.any())
        if not (needs_shortlist and self._uses_shortlist):
            self.shortlist = None
            return
        if self.shortlist is None:
            self.shortlist = Shortlist(model, self.live_factors)
        self.shortlist.refresh(self.trending, self.items.order)

    def _notice_new_arrays(self) -> None:
        factors = self.live_factors
        columns = self.shortlist and self.shortlist.columns
        # `trending` is replaced whenever the catalogue has changed, and so stands for all that changes only then.
        arrays = (self.trending, self.items.order, factors.live, factors.rating, columns)
        if not (self._arrays and all(map(is_, arrays, self._arrays))):
            self._arrays = arrays
            self.layout += 1
