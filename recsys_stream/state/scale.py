"""The rating scale that the ratings of a snapshot imply."""

import numpy as np

from recsys_stream.numerics.blocks import Blocks
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import infer_scale


def inferred_scale(data: Interactions, blocks: Blocks) -> Scale | None:
    """The scale of all blocks' standing ratings, or None while they are too few to tell."""
    rated = data.has(Kind.RATING)
    n_raters = blocks.sum(len(np.unique(data.users()[rated])))
    return infer_scale(blocks.sketch(data.ratings[rated]), n_raters)
