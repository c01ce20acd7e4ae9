"""Where a scan was taken from. Its points thin out with the distance from there, and often surround it."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from preprocess.arrays import Array, Float64
from preprocess.intake.sample import Sample
from preprocess.intake.span import Span

# A falloff is the correlation of log spacing with log distance: 0.8 to 0.95 for a LiDAR, 0.2 from the air.
_WEAK_FALLOFF, _SOME_FALLOFF, _CLEAR_FALLOFF = 0.2, 0.5, 0.8
_NEARLY_BEST, _AS_GOOD = 0.08, 0.015
_STEEPEST = 2.2  # spacing grows with this power of the distance at most; on a road, with 1.5
_CENTRAL, _SURROUNDED, _WITHIN = 0.2, 0.35, 2.0  # distances from the centre, in reaches
_GROUND_BANDS = (0.4, 0.3, 0.2, 0.1, 0.1, 0.07, 0.05)  # metres about the plane, as it is refitted
_LEAST_GROUND = 0.08  # of the points
_HEIGHT_SLACK, _OTHER_MOUNT, _EYE_HEIGHT = 0.08, 0.5, 1.5  # metres
_LEVEL_FOR, _SLOPE_BEYOND = 8.0, 0.05  # the ground is a plane for so many metres, and may then bend so much

Point = tuple[float, float, float]


class Claim(NamedTuple):
    """The stated sensor, or else the origin, as far as the cloud bears it out."""

    place: Point
    off_centre: float  # in reaches
    height: float | None  # above the ground, if there is any
    doubt: float  # in that height, where the ground is seen only from afar or to one side


class Viewpoint(NamedTuple):
    falloff: float  # about the likeliest place
    sweep: bool  # whether the cloud was seen from one place
    tilt: float | None  # of the ground, in degrees, if there is enough of it
    claim: Claim | None
    foot: Point  # on the ground at the centre
    found: bool  # whether that is below the sensor: not if a sweep lacks ground, or does not surround it


class _Ground(NamedTuple):
    z: float
    share: float  # of the points that lie on it
    distance: float  # of those points, in the median


def find_viewpoint(sample: Sample, stated: Float64 | None) -> Viewpoint:
    centre = _geometric_median(sample)
    falloff = _Falloff(sample, centre)
    best, most = falloff.peak()
    surrounded = most >= _SOME_FALLOFF and falloff.off_centre(best) < _SURROUNDED
    sweep, claim = surrounded or most >= _CLEAR_FALLOFF, None
    for place in [np.zeros(3)] if stated is None else [stated, np.zeros(3)]:
        local = place[:2] - sample.middle[:2]
        if (explains := falloff.explained_by(local, most)) or (
            not sweep and falloff.off_centre(local) < _WITHIN
        ):
            ground = _ground(sample, local)
            height = float(place[2] - ground.z) if ground.share >= _LEAST_GROUND else None
            doubt = _SLOPE_BEYOND * max(ground.distance - _LEVEL_FOR, 0)
            doubt += _OTHER_MOUNT * (falloff.off_centre(local) > _SURROUNDED)
            sweep, claim = explains, Claim(_point(place), falloff.off_centre(local), height, doubt)
            break
    ground = _ground(sample, centre)
    found = not sweep or (surrounded and ground.share >= _LEAST_GROUND)
    return Viewpoint(
        most, sweep, _tilt(sample), claim, _point([*centre + sample.middle[:2], ground.z]), found
    )


def sensor_spans(viewpoints: Sequence[Viewpoint]) -> dict[str, Span]:
    """The few training scans whose origin is at another height, as on the road, do not count."""
    claims = [one.claim for one in viewpoints if one.claim]
    figures = {
        "falloff": [one.falloff for one in viewpoints],
        "off_centre": [one.off_centre for one in claims],
    }
    figures["tilt"] = [one.tilt for one in viewpoints if one.tilt is not None]
    if heights := [one.height for one in claims if one.height is not None]:
        middle = Span.of(heights).median
        usual = [height for height in heights if abs(height - middle) < _OTHER_MOUNT]
        figures["sensor_height"] = usual if 3 * len(usual) >= 2 * len(heights) else heights
    return {name: Span.of(values) for name, values in figures.items() if values}


def place_sensor(viewpoint: Viewpoint, trained: Mapping[str, Span], *, force: bool) -> Point | None:
    """The place from which the ground lies as it did in training. None if the cloud does not show it."""
    claim, foot, centred = viewpoint.claim, viewpoint.foot, trained.get("off_centre")
    if claim and (viewpoint.sweep or not centred or claim.off_centre <= centred.high + 2 * _CENTRAL):
        heights, slack = trained.get("sensor_height"), _HEIGHT_SLACK + claim.doubt
        if not heights or claim.height is None or heights.low - slack <= claim.height <= heights.high + slack:
            return claim.place
        if claim.off_centre < _CENTRAL / 2 or not viewpoint.found:  # it is right but for its height
            return (*claim.place[:2], claim.place[2] - claim.height + heights.median)
    return (*foot[:2], foot[2] + _usual_height(trained)) if viewpoint.found or force else None


def sensor_in_middle(sample: Sample, trained: Mapping[str, Span]) -> Point:
    centre = _geometric_median(sample)
    return _point([*centre + sample.middle[:2], _ground(sample, centre).z + _usual_height(trained)])


def _usual_height(trained: Mapping[str, Span]) -> float:
    return trained["sensor_height"].median if "sensor_height" in trained else _EYE_HEIGHT


def _point(values: Array | list[float]) -> Point:
    x, y, z = map(float, values)
    return x, y, z


def _geometric_median(sample: Sample) -> Float64:
    """Where the directions to all the points cancel, seen from above."""
    xy, centre = np.array(sample.xyz[:, :2].T, np.float64, order="C"), np.zeros(2)
    for _ in range(15):
        weights = 1 / np.maximum(np.linalg.norm(xy - centre[:, None], axis=0), 1e-6)
        centre = xy @ weights / weights.sum()
    return centre


class _Falloff:
    def __init__(self, sample: Sample, centre: Float64) -> None:
        step = len(sample.xyz) // 1024 + 1
        self._xy, self._centre = sample.xyz[::step, :2].astype(np.float64), centre
        self._reach = max(float(np.median(np.hypot(*(self._xy - centre).T))), 1e-6)
        self._spacing = np.log(np.maximum(sample.planes.spreads[::step], 1e-6))
        self._spacing -= self._spacing.mean()

    def off_centre(self, place: Float64) -> float:
        return float(np.hypot(*(place - self._centre))) / self._reach

    def peak(self) -> tuple[Float64, float]:
        place, grid = self._centre, np.array(list(product(range(-3, 4), repeat=2)))
        for step in self._reach / np.array([2, 6, 18]):
            falloffs, _ = self._fit(place + step * grid)
            place = place + step * grid[falloffs.argmax()]
        return place, float(falloffs.max())

    def explained_by(self, place: Float64, most: float) -> bool:
        """The weaker the best falloff, as in a crop or a thinned scan, the less it takes to be as likely."""
        (there, central), (power, _) = self._fit(np.array([place, self._centre]))
        slack = _NEARLY_BEST + max(_CLEAR_FALLOFF - most, 0) / 2
        likely = there >= max(most - slack, _WEAK_FALLOFF) and power < _STEEPEST
        return bool(likely and (self.off_centre(place) < _CENTRAL or there >= central - _AS_GOOD))

    def _fit(self, places: Float64) -> tuple[Float64, Float64]:
        """For each place, the falloff, and the power of the distance that the spacing grows with."""
        x, y = (self._xy[:, axis] - places[:, axis, None] for axis in range(2))
        distances = np.log(x * x + y * y + (self._reach / 5) ** 2) / 2
        distances -= distances.mean(axis=1, keepdims=True)
        spread = np.maximum(np.linalg.norm(distances, axis=1), 1e-12)
        power = distances @ self._spacing / spread**2
        return power * spread / max(float(np.linalg.norm(self._spacing)), 1e-12), power


def _tilt(sample: Sample) -> float | None:
    """Of the direction near z that most surfaces face."""
    normals, up = sample.planes.normals, np.array([0.0, 0, 1])
    for degrees in (45, 30, 15, 8, 5):
        cosines = normals @ up
        if (near := np.abs(cosines) > np.cos(np.radians(degrees))).mean() < 2 * _LEAST_GROUND:
            return None
        up = np.sign(cosines[near]) @ normals[near]
        up /= np.linalg.norm(up)
    return float(np.degrees(np.arccos(min(up[2], 1))))


def _ground(sample: Sample, place: Float64) -> _Ground:
    """Below that place, by the plane through the nearer half of the lowest level surfaces."""
    points = sample.xyz[sample.upright.flat & sample.upright.at_bottom] - np.append(place, 0)
    if not len(points):
        return _Ground(sample.middle[2] + float(sample.xyz[:, 2].min()), 0.0, 0.0)
    distances = np.hypot(*points[:, :2].T)
    points = points[distances <= np.median(distances)]
    terms, z = np.column_stack([points[:, :2], np.ones(len(points))]), points[:, 2]
    plane = np.array([0, 0, np.quantile(z, 0.3, method="lower")])
    for band in _GROUND_BANDS:
        if (inside := np.abs(z - terms @ plane) < band).sum() >= 10:
            plane = np.linalg.lstsq(terms[inside], z[inside])[0]
    return _Ground(
        sample.middle[2] + plane[2],
        float(inside.sum()) / len(sample.xyz),
        float(np.quantile(distances, 0.25)),
    )
