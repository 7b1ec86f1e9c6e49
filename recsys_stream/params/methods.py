"""The textbook methods that `Method` and `evaluate` can run by name, such as k-NN and SVD, and their parameters.

A parameter's annotation holds its limits, its description, and the range in which a tuner should search. The methods
are in `model/classic/`, and docs/methods.md gives their equations.
"""

from typing import Annotated, Any, Literal

import msgspec.inspect
from msgspec import Meta

from recsys_stream.errors import InputError


def _tunable(description: str, low: float, high: float, **limits: Any) -> Meta:
    """Describe a parameter that is worth tuning between `low` and `high`, on a log scale."""
    return Meta(description=description, extra={"search": (low, high)}, **limits)


Factors = Annotated[int, _tunable("The length of each vector.", 2, 128, ge=1, le=256)]
Penalty = Annotated[float, _tunable("λ, the ridge penalty.", 0.3, 300, ge=0, le=1e12)]
Iterations = Annotated[int, Meta(ge=0, description="The most passes over the ratings.")]
Tolerance = Annotated[float, Meta(ge=0, lt=1, description="A pass that gains a smaller share is the last.")]


class MethodParams(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of all methods' parameters. It serves as it is for the global mean, which has none."""


class BaselineParams(MethodParams, frozen=True):
    """The baseline predictor: the global mean, plus a bias for the user and one for the item."""

    user_regularisation: Penalty = 15.0
    item_regularisation: Penalty = 10.0
    iterations: Iterations = 30
    tolerance: Tolerance = 1e-5


class NeighbourParams(BaselineParams, frozen=True):
    """The inherited parameters are those of the baseline that bias correction subtracts."""

    neighbours: Annotated[int, _tunable("k, the neighbours behind a prediction.", 5, 200, ge=1, le=10_000)] = 40
    similarity: Annotated[
        Literal["pearson", "cosine", "adjusted-cosine", "bias-corrected", "jaccard"],
        Meta(description="How two rows are compared."),
    ] = "bias-corrected"
    prediction: Annotated[
        Literal["mean", "weighted", "mean-corrected", "bias-corrected"],
        Meta(description="How the neighbours' ratings are combined."),
    ] = "bias-corrected"
    negatives: Annotated[
        Literal["drop", "absolute"],
        Meta(description="Whether negative similarities are dropped, or kept and divided by absolute values."),
    ] = "drop"
    min_support: Annotated[int, _tunable("The fewest co-ratings that give a similarity.", 1, 10, ge=1, le=10**9)] = 2
    shrinkage: Annotated[float, _tunable("The co-ratings that halve a similarity.", 1, 1000, ge=0, le=1e12)] = 100.0
    kept: Annotated[int, Meta(ge=1, le=10_000, description="The neighbours stored for each item, for lists.")] = 100


class AlsParams(MethodParams, frozen=True):
    """Matrix factorisation by alternating least squares, with or without biases."""

    factors: Factors = 24
    regularisation: Penalty = 12.0
    centred: Annotated[bool, Meta(description="Whether the global mean is taken out first.")] = True
    iterations: Iterations = 30
    tolerance: Tolerance = 1e-4


class DescentParams(MethodParams, frozen=True):
    """Matrix factorisation by full-batch gradient descent, which chooses its own step length."""

    factors: Factors = 24
    regularisation: Penalty = 12.0
    iterations: Iterations = 300
    tolerance: Tolerance = 1e-6


class SgdParams(MethodParams, frozen=True):
    """SVD and SVD++: matrix factorisation by stochastic gradient descent."""

    factors: Factors = 20
    regularisation: Annotated[float, _tunable("λ, the penalty at each rating.", 0.003, 0.5, ge=0, le=1e3)] = 0.08
    learning_rate: Annotated[float, _tunable("γ, the size of a step.", 0.001, 0.03, gt=0, le=1)] = 0.007
    iterations: Annotated[int, _tunable("The most passes over the ratings.", 5, 100, ge=0)] = 20
    tolerance: Tolerance = 1e-4


class TimeParams(SgdParams, frozen=True):
    """timeSVD++, whose biases and user vectors drift with time."""

    bins: Annotated[int, _tunable("The periods in which an item has its own bias.", 1, 60, ge=1, le=1000)] = 10


class SelfTuningParams(MethodParams, frozen=True):
    """The rating head as a method. It chooses its own regularisation."""

    factors: Factors = 24


METHODS: dict[str, type[MethodParams]] = {
    "global-mean": MethodParams,
    "baseline": BaselineParams,
    "knn": NeighbourParams,
    "item-knn": NeighbourParams,
    "user-knn": NeighbourParams,
    "als": AlsParams,
    "biased-als": AlsParams,
    "gradient-descent": DescentParams,
    "svd": SgdParams,
    "svd++": SgdParams,
    "timesvd++": TimeParams,
    "self-tuning": SelfTuningParams,
}


def method_params(name: str, settings: dict[str, Any]) -> MethodParams:
    """Return the checked parameters of a method. Numbers may come as text, as they do from a command line."""
    params_type = _params_type(name)
    try:
        return msgspec.convert(settings, params_type, strict=False)
    except msgspec.ValidationError as error:
        known = ", ".join(params_type.__struct_fields__) or "none"
        raise InputError(f"method {name}: {error}; it takes {known}") from None


def search_space(name: str) -> dict[str, tuple[float, float] | list[str]]:
    """Return what a tuner should vary: choices, or a range on a log scale whose ends have the parameter's type."""
    space: dict[str, tuple[float, float] | list[str]] = {}
    described: Any = msgspec.inspect.type_info(_params_type(name))
    for field in described.fields:
        annotation = field.type
        if isinstance(annotation.type, msgspec.inspect.LiteralType):
            space[field.name] = list(map(str, annotation.type.values))
        elif annotation.extra:
            number_type = type(field.default)
            low, high = annotation.extra["search"]
            space[field.name] = number_type(low), number_type(high)
    return space


def _params_type(name: str) -> type[MethodParams]:
    if name not in METHODS:
        raise InputError(f"there is no method {name!r}; choose one of {', '.join(METHODS)}")
    return METHODS[name]
