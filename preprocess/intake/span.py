from collections.abc import Iterable
from statistics import median_low
from typing import NamedTuple


class Span(NamedTuple):
    """Of one figure over the training clouds."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, figures: Iterable[float]) -> "Span":
        ordered = sorted(figures)
        return cls(ordered[0], median_low(ordered), ordered[-1])

    def holds(self, figure: float, slack: float) -> bool:
        """Whether a positive figure is within this factor of the span."""
        return self.low / slack <= figure <= self.high * slack

    def __str__(self) -> str:
        low, high = f"{self.low:.3g}", f"{self.high:.3g}"
        return low if low == high else f"{low} to {high}"
