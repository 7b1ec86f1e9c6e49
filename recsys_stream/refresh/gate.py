"""What a model must pass before it goes live."""

import numpy as np

from recsys_stream.artifacts.models import arrays_of
from recsys_stream.model.model import Model


def defect(model: Model, n_items: int) -> str | None:
    """Why the model is unfit to serve, if it is."""
    if model.n_items != n_items:
        return f"it covers {model.n_items:,} of {n_items:,} items"
    for path, array in arrays_of(model).items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            return f"{path} holds numbers that are not finite"
    return None
