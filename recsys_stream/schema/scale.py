"""The rating scale: the range that ratings may take, such as 1 to 5. A rating outside it is refused."""

import re
from dataclasses import dataclass

from recsys_stream.errors import InputError

# Stars, marks out of ten, and percentages.
_USUAL_TOPS = (5, 10, 100)
_NUMBER = r"\s*(-?\d+(?:\.\d+)?)\s*"


@dataclass(frozen=True)
class Scale:
    """The lowest and the highest rating, both allowed."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not self.low <= self.high:
            raise InputError(f"scale {self} is not a range: the lowest rating comes first")

    @classmethod
    def parse(cls, text: str) -> "Scale":
        """Read a scale written as `1-5`, `1..5`, `1:5` or `1,5`."""
        match = re.fullmatch(rf"{_NUMBER}(?:-|–|\.\.|:|,){_NUMBER}", text)
        if not match or float(match[1]) >= float(match[2]):
            raise InputError(f'scale "{text}" is not a range: write the lowest and the highest rating, as in 1-5')
        return cls(float(match[1]), float(match[2]))

    @classmethod
    def infer(cls, lowest: float, highest: float) -> "Scale":
        """Return the smallest usual scale that holds the observed ratings, else their own range."""
        for top in _USUAL_TOPS:
            if lowest >= 0 and highest <= top:
                return cls(0.0, float(top))
        return cls(float(lowest), float(highest))

    @property
    def is_range(self) -> bool:
        """Whether it allows more than one rating."""
        return self.low < self.high

    def __contains__(self, rating: float) -> bool:
        return self.low <= rating <= self.high

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"
