"""A score over several seeds, and whether two such differ by more than their noise."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

# With three seeds, equal models lie further apart in 4% of trials (Student's t, 4 degrees of freedom).
_STANDARD_ERRORS = 3
NOISE_RULE = (
    f"A difference is within noise if it is at most {_STANDARD_ERRORS} standard errors, "
    "sqrt(s1^2/n + s2^2/n) for n seeds with standard deviations s1 and s2."
)


def spread(values: Sequence[float]) -> dict[str, Any]:
    """`std` is the sample standard deviation, which one seed does not have."""
    std = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "std": std, "values": list(values)}


def difference(values: Sequence[float], reference: Sequence[float]) -> dict[str, Any]:
    gap, noise = statistics.fmean(values) - statistics.fmean(reference), None
    if min(len(values), len(reference)) > 1:
        variance = sum(statistics.variance(one) / len(one) for one in (values, reference))
        noise = _STANDARD_ERRORS * math.sqrt(variance)
    return {"difference": gap, "noise": noise, "within_noise": None if noise is None else abs(gap) <= noise}
