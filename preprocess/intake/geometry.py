"""The sizes of a cloud, and which way up it seems to be. Lengths are in what we take for metres."""

from typing import NamedTuple

import numpy as np

from preprocess.arrays import Array
from preprocess.intake.sample import Sample

_PLAIN_FOOTING = 0.25  # with more, and z the thinnest axis, no other axis can be up


class Sizes(NamedTuple):
    spacing: float  # between neighbouring points
    extent: float  # along the longer of x and y, of the bulk of the points
    width: float  # and of all but the outermost
    reach: float  # median distance from the middle, seen from above
    relief: float  # how high the taller things stand above their surroundings
    ground: float  # z of the lowest surfaces


class Axis(NamedTuple):
    """Shares of the points on level surfaces, if this axis were up."""

    length: float
    footing: float  # with nothing below them
    standing: float  # and with something above
    hanging: float  # with nothing above them, and something below


def measure_geometry(sample: Sample) -> tuple[Sizes, dict[str, Axis]]:
    """The axes x and y are left out where they cannot matter."""
    lengths = np.ptp(np.quantile(sample.xyz, [0.02, 0.98], axis=0), axis=0).tolist()
    column = sample.upright
    lowest = sample.xyz[column.at_bottom, 2]
    sizes = Sizes(
        spacing=float(np.median(sample.planes.spreads) * np.sqrt(sample.share)),
        extent=max(lengths[:2]),
        width=float(np.ptp(np.quantile(sample.xyz[:, :2], [0.005, 0.995], axis=0), axis=0).max()),
        reach=float(np.median(np.hypot(*sample.xyz[:, :2].T))),
        relief=float(np.quantile(column.above_lowest, 0.95)),
        ground=float(sample.middle[2] + (np.median(lowest) if len(lowest) else 0)),
    )
    axes = {"z": _axis(lengths[2], column.flat, column.at_bottom, column.at_top)}
    if axes["z"].footing < _PLAIN_FOOTING or lengths[2] > min(lengths):
        for number, name in enumerate("xy"):
            other = sample.column(number)
            axes[name] = _axis(lengths[number], other.flat, other.at_bottom, other.at_top)
    return sizes, axes


def _axis(length: float, flat: Array, bottom: Array, top: Array) -> Axis:
    shares = (flat & bottom, flat & bottom & ~top, flat & top & ~bottom)
    return Axis(length, *(float(share.mean()) for share in shares))
