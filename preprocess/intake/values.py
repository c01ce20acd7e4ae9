"""What a cloud's fields hold, in figures that a few wild values cannot move."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from preprocess.arrays import Array
from preprocess.capture import COLOUR, NORMAL
from preprocess.formats.columns import INTENSITY, NIR, RETURNS
from preprocess.intake.sample import FEWEST_POINTS

QUANTILES = (0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999)
Group = tuple[str, ...]  # fields that come and go together, on one scale
BRIGHTNESSES: tuple[Group, ...] = ((INTENSITY,), COLOUR, (NIR,))  # their scale depends on the sensor
# LAS has room for these whether or not anyone measured them.
_FORCED = (*RETURNS, "scan_angle", "scan_angle_rank", "gps_time", "user_data")


class Values(NamedTuple):
    quantiles: tuple[float, ...]
    mean: float  # of the values, held between the second and the last but one of the quantiles
    least: float  # these two tell only whether any value must be clipped
    greatest: float
    gaps: bool  # some are NaN
    whole: bool  # of an integer type

    def scaled(self, factor: float, offset: float) -> "Values":
        *quantiles, mean, least, greatest = (
            value * factor + offset for value in (*self.quantiles, self.mean, self.least, self.greatest)
        )
        return Values(tuple(quantiles), mean, least, greatest, self.gaps, self.whole)


class Brightness(NamedTuple):
    floor: float  # 0, unless the values are signed, as decibels are
    level: float  # the mean above the floor
    top: float
    contrast: float  # the spread, over the level

    @classmethod
    def of(cls, channels: Sequence[Values]) -> "Brightness":
        bottom, _, low, _, high, _, top = np.transpose([one.quantiles for one in channels]).tolist()
        floor = min(bottom) if min(bottom) < -0.1 * (max(top) - min(bottom)) else 0.0
        level = max(sum(one.mean for one in channels) / len(channels) - floor, 1e-30)
        return cls(floor, level, max(top), (sum(high) - sum(low)) / len(channels) / level)


def groups_of(names: Iterable[str]) -> list[Group]:
    names = list(names)
    shared = [group for group in (COLOUR, NORMAL) if set(group) <= set(names)]
    return list(dict.fromkeys(next((one for one in shared if name in one), (name,)) for name in names))


def title_of(group: Group) -> str:
    return "colour" if group == COLOUR else "normal" if group == NORMAL else group[0]


def measure_values(values: Array, sampled: Array) -> Values | None:
    """`sampled` are enough of the `values` for their quantiles. None if they are all NaN."""
    if not len(finite := np.sort(sampled[np.isfinite(sampled)]).astype(np.float64)):
        return None
    # Towards the middle, so that one wild value sets no quantile of a small cloud.
    places = (np.array(QUANTILES) - 0.5) * (len(finite) - 1)
    quantiles = finite[(np.sign(places) * np.maximum(np.abs(places) - 0.5, 0) + len(finite) / 2).astype(int)]
    return Values(
        tuple(quantiles.tolist()),
        float(finite.clip(quantiles[1], quantiles[-2]).mean()),
        float(np.fmin.reduce(values)),
        float(np.fmax.reduce(values)),
        gaps=not np.isfinite(values).all(),
        whole=values.dtype.kind != "f",
    )


def is_blank(group: Group, channels: Sequence[Values], points: int) -> bool:
    """Whether a writer filled these fields with a constant, for want of measurements."""
    if group in BRIGHTNESSES and points >= FEWEST_POINTS:
        return all(one.quantiles[1] == one.quantiles[-2] for one in channels)
    forced = group in (*BRIGHTNESSES, NORMAL) or group[0] in _FORCED
    return forced and all(one.least == one.greatest == 0 for one in channels)
