"""What a folder's objects have in common: their pose, and whether their size tells their class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from preprocess.arrays import Float64
from preprocess.datasets.folder.contents import Contents

_THINNEST = 0.05  # of an object's spread, so that a flat one does not outweigh the rest
_LEAST_DIFFERENCE = 0.1  # in logarithms; less is noise
_CERTAINTY = 3  # standard errors; objects that are wrongly taken for aligned are never turned in training
_OTHER_UNIT, _STRAYS = 8, 0.02  # times a class's usual size, and a share of the objects


@dataclass(frozen=True)
class Traits:
    counts: dict[str, int]  # of the training objects, by class
    files: int  # of all splits
    points: int  # of the median object
    all_points: int
    fields: list[str]  # that at least half of the objects have
    surveyed: bool  # most files state their unit, as a survey's do, so z is up
    radius: float  # of the median object
    size_tells: float  # share of the variation in size that lies between the classes
    one_unit: bool  # hardly any object is many times larger or smaller than its class
    # By axis: how much the two sides across it differ by class, as a share. It is 0 if objects turn about it.
    fixed_about: dict[str, float]


def traits_of(
    classes: Mapping[str, Sequence[Contents]], clouds: Sequence[Contents], fields: list[str], surveyed: bool
) -> Traits:
    """`classes` holds the training objects, and `clouds` those of all splits."""
    groups = [members for members in classes.values() if members]
    radii = [np.log([one.radius or 1 for one in members]) for members in groups]
    middle = float(np.median(np.concatenate(radii)))
    strays = np.concatenate([np.abs(one - np.median(one)) > np.log(_OTHER_UNIT) for one in radii])
    sides = [_log_sides(members) for members in groups]
    return Traits(
        counts={name: len(members) for name, members in classes.items()},
        files=len(clouds),
        points=median_low(one.profile.points for members in groups for one in members),
        all_points=sum(one.profile.points for one in clouds),
        fields=fields,
        surveyed=surveyed,
        radius=float(np.exp(middle)),
        size_tells=_explained([one - np.concatenate(radii).mean() for one in radii]),
        one_unit=bool(strays.mean() <= _STRAYS),
        fixed_about={
            name: _explained([one[:, axis - 1] - one[:, axis - 2] for one in sides], _CERTAINTY)
            for axis, name in enumerate("xyz")
        },
    )


def _log_sides(clouds: Sequence[Contents]) -> Float64:
    spreads = np.array([one.moments[3:] for one in clouds])
    return np.log(spreads / (np.linalg.norm(spreads, axis=1, keepdims=True) + 1e-300) + _THINNEST)


def _explained(groups: Sequence[Float64], certainty: float = 0) -> float:
    """The share of the mean square that the groups' means make up, less what chance gives them."""
    shared = sum(_pair_products(one) / max(len(one) - 1, 1) for one in groups)
    error = sum(2 * abs(_pair_products(one**2)) / max(len(one) - 1, 1) ** 2 for one in groups) ** 0.5
    total = sum((one**2 + _LEAST_DIFFERENCE**2).sum() for one in groups)
    return float(shared / total) if shared > certainty * error else 0.0


def _pair_products(values: Float64) -> float:
    return float(values.sum() ** 2 - (values**2).sum())
