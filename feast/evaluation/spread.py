"""A score over several seeds, and whether two such differ by more than their noise."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

# With three seeds, equal models lie further apart in 4% of trials: Student's t with 4 degrees of freedom,
# or with 2 for pairs.
_STANDARD_ERRORS, _PAIRED_STANDARD_ERRORS = 3, 5
NOISE_RULE = (
    f"A difference is within noise if it is at most {_STANDARD_ERRORS} standard errors, "
    "sqrt(s1^2/n + s2^2/n) for n seeds with standard deviations s1 and s2. Between two scores of the same "
    f"runs, the limit is {_PAIRED_STANDARD_ERRORS} standard errors of the runs' own differences."
)


def spread(values: Sequence[float]) -> dict[str, Any]:
    """`std` is the sample standard deviation, which one seed does not have."""
    std = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "std": std, "values": list(values)}


def difference(
    values: Sequence[float], reference: Sequence[float], *, paired: bool = False
) -> dict[str, Any]:
    """`paired` scores come from the same models, so what a seed adds to both is no noise."""
    gap, noise = statistics.fmean(values) - statistics.fmean(reference), None
    if min(len(values), len(reference)) > 1:
        samples = [[a - b for a, b in zip(values, reference, strict=True)]] if paired else [values, reference]
        variance = sum(statistics.variance(one) / len(one) for one in samples)
        noise = (_PAIRED_STANDARD_ERRORS if paired else _STANDARD_ERRORS) * math.sqrt(variance)
    return {"difference": gap, "noise": noise, "within_noise": None if noise is None else abs(gap) <= noise}
