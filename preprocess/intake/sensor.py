"""Where a scan was taken from. Its points thin out with the distance from there, and surround it evenly."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from preprocess.arrays import Array, Float64
from preprocess.intake.sample import Sample
from preprocess.intake.span import Span

_SOME_FALLOFF, _CLEAR_FALLOFF = 0.5, 0.8  # a spinning LiDAR has 0.8 to 0.95, and an airborne tile 0.2
_NEARLY_BEST, _AS_GOOD = 0.08, 0.015  # differences in falloff
_CENTRAL, _SURROUNDED, _WITHIN = 0.2, 0.35, 2.0  # distances from the centre, in reaches
_GROUND_BANDS = (0.4, 0.3, 0.2, 0.1, 0.1, 0.07, 0.05)  # metres about the plane, as it is refitted
_HEIGHT_SLACK, _OTHER_MOUNT = 0.08, 0.5  # metres
_EYE_HEIGHT = 1.5

Point = tuple[float, float, float]


class Viewpoint(NamedTuple):
    falloff: float  # correlation of the points' spacing with their distance from the likeliest place
    sweep: bool  # whether the cloud was seen from one place
    foot: Point | None  # on the ground at the centre; None if the sensor only looked to one side
    # The stated sensor, or else the origin, if the cloud bears it out
    claimed: Point | None
    height: float  # its height above the ground
    off_centre: float  # and its distance from the centre, in reaches


def find_viewpoint(sample: Sample, stated: Float64 | None) -> Viewpoint:
    xy = sample.xyz[:, :2].astype(np.float64)
    centre = _geometric_median(xy)
    reach = max(float(np.median(np.hypot(*(xy - centre).T))), 1e-6)
    falloff = _Falloff(xy[::4], sample.planes.spreads[::4], reach)
    best, most = falloff.peak(centre)
    surrounded = bool(np.hypot(*(best - centre)) < _SURROUNDED * reach)
    foot = _above_ground(sample, centre, 0)
    for place in [np.zeros(3)] if stated is None else [stated, np.zeros(3)]:
        local = place[:2] - sample.middle[:2]
        off_centre = float(np.hypot(*(local - centre))) / reach
        there, central = falloff.at(np.array([local, centre]))
        near, middling = np.quantile(np.hypot(*(xy - local).T), [0.05, 0.5])
        sweep = there >= max(most - _NEARLY_BEST, _SOME_FALLOFF) and near < 0.7 * middling
        sweep &= off_centre < _CENTRAL or there >= central - _AS_GOOD
        if sweep or (
            off_centre < _WITHIN and most < _CLEAR_FALLOFF and not (surrounded and most >= _SOME_FALLOFF)
        ):
            height = float(place[2] - sample.middle[2] - _ground(sample, local))
            return Viewpoint(
                most,
                bool(sweep),
                foot if surrounded or not sweep else None,
                _point(place),
                height,
                off_centre,
            )
    sweep = most >= (_SOME_FALLOFF if surrounded else _CLEAR_FALLOFF)
    return Viewpoint(most, sweep, foot if surrounded or not sweep else None, None, 0.0, 0.0)


def sensor_spans(viewpoints: Sequence[Viewpoint]) -> dict[str, Span]:
    """The few training scans whose origin is at another height, as on the road, do not count."""
    spans = {"falloff": Span.of(one.falloff for one in viewpoints)} if viewpoints else {}
    if claimed := [one for one in viewpoints if one.claimed]:
        heights = Span.of(one.height for one in claimed)
        usual = [one.height for one in claimed if abs(one.height - heights.median) < _OTHER_MOUNT]
        spans["sensor_height"] = Span.of(usual) if 3 * len(usual) >= 2 * len(claimed) else heights
        spans["off_centre"] = Span.of(one.off_centre for one in claimed)
    return spans


def place_sensor(viewpoint: Viewpoint, trained: Mapping[str, Span]) -> Point | None:
    """The place from which the ground lies as it did in training. None if the cloud does not show it."""
    heights, centred = trained.get("sensor_height"), trained.get("off_centre")
    height, claimed = _usual_height(trained), viewpoint.claimed
    if claimed and (viewpoint.sweep or not centred or viewpoint.off_centre <= centred.high + 2 * _CENTRAL):
        if not heights or heights.low - _HEIGHT_SLACK <= viewpoint.height <= heights.high + _HEIGHT_SLACK:
            return claimed
        if viewpoint.off_centre < _CENTRAL / 2 or not viewpoint.foot:
            return (*claimed[:2], claimed[2] - viewpoint.height + height)
    return viewpoint.foot and (*viewpoint.foot[:2], viewpoint.foot[2] + height)


def sensor_in_middle(sample: Sample, trained: Mapping[str, Span]) -> Point:
    centre = _geometric_median(sample.xyz[:, :2].astype(np.float64))
    return _above_ground(sample, centre, _usual_height(trained))


def _above_ground(sample: Sample, place: Float64, height: float) -> Point:
    return _point(sample.middle + np.append(place, _ground(sample, place) + height))


def _usual_height(trained: Mapping[str, Span]) -> float:
    return trained["sensor_height"].median if "sensor_height" in trained else _EYE_HEIGHT


def _point(values: Array) -> Point:
    x, y, z = values.tolist()
    return x, y, z


def _geometric_median(xy: Float64) -> Float64:
    """Where the directions to all the points cancel."""
    centre = np.median(xy, axis=0)
    for _ in range(20):
        weights = 1 / np.maximum(np.hypot(*(xy - centre).T), 1e-6)
        centre = weights @ xy / weights.sum()
    return centre


class _Falloff:
    def __init__(self, xy: Float64, spacing: Float64, reach: float) -> None:
        self._xy, self._reach = xy, reach
        self._spacing = _standardised(np.log(np.maximum(spacing, 1e-6)))

    def at(self, places: Float64) -> Float64:
        x, y = (self._xy[:, axis] - places[:, axis, None] for axis in range(2))
        distances = _standardised(np.log(x * x + y * y + (self._reach / 5) ** 2))
        return distances @ self._spacing / len(self._spacing)

    def peak(self, start: Float64) -> tuple[Float64, float]:
        grid = np.array(list(product(range(-3, 4), repeat=2)))
        for step in self._reach / np.array([2, 6, 18]):
            values = self.at(start + step * grid)
            start = start + step * grid[values.argmax()]
        return start, float(values.max())


def _standardised(values: Float64) -> Float64:
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / np.maximum(centred.std(axis=-1, keepdims=True), 1e-9)


def _ground(sample: Sample, place: Float64) -> float:
    """The height there of the plane through the nearer half of the lowest level surfaces."""
    points = sample.xyz[sample.upright.flat & sample.upright.at_bottom] - [*place, 0]
    if not len(points):
        return float(sample.xyz[:, 2].min())
    distances = np.hypot(*points[:, :2].T)
    points = points[distances <= np.median(distances)]
    terms, z = np.column_stack([points[:, :2], np.ones(len(points))]), points[:, 2]
    plane = np.array([0, 0, np.quantile(z, 0.3, method="lower")])
    for band in _GROUND_BANDS:
        if (inside := np.abs(z - terms @ plane) < band).sum() >= 10:
            plane = np.linalg.lstsq(terms[inside], z[inside])[0]
    return float(plane[2])
