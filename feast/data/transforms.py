"""Random changes to a scene's points. Each says which of the cached indices it voids."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Literal, cast

import numba
import numpy as np
from pydantic import PositiveFloat

from feast.config.training import AugmentSettings, Fraction
from feast.data.scene import NO_FRAME, PER_POINT, Scene, joined
from preprocess.arrays import Array, Float32, Float64
from preprocess.capture import COLOUR, IGNORED, NORMAL
from preprocess.errors import InputError
from preprocess.extensions import Component
from preprocess.formats.columns import INTENSITY, NIR, RETURNS
from preprocess.geometry.views import turn_about_z
from preprocess.intake.values import BRIGHTNESSES
from preprocess.stages.patches import HEIGHTS

_JITTER_LIMIT = 4  # standard deviations
_DROPPED_SHARE, _MOST_NOISE = 0.2, 0.03
_LARGEST_GRID = 96  # cells a side; the noise repeats beyond, so a stray point costs no memory


def random_matrix(settings: AugmentSettings, random: np.random.Generator) -> Float64:
    """[3, 3] to multiply row vectors by: scale, a turn about z, tilts about the other axes, and mirrors."""
    matrix = np.eye(3) * random.uniform(*settings.scale, size=3 if settings.scale_per_axis else 1)
    if random.random() < settings.rotate:
        matrix = matrix @ turn_about_z(random.uniform(-np.pi, np.pi))
    for shift in (1, 2):
        if settings.tilt and random.random() < 0.5:
            tilt = turn_about_z(np.radians(random.uniform(-settings.tilt, settings.tilt)))
            matrix = matrix @ np.roll(tilt, shift, axis=(0, 1))
    return matrix * [*np.where(random.random(2) < settings.mirror, -1, 1), 1]


def crop(scene: Scene, most: int, random: np.random.Generator) -> Scene:
    """The points nearest to a random one."""
    if len(scene) <= most:
        return scene
    offsets = scene.xyz - scene.xyz[random.integers(len(scene))]
    return scene.take(np.sort(np.argpartition(np.einsum("ij,ij->i", offsets, offsets), most)[:most]))


def thin(scene: Scene, most: int, random: np.random.Generator) -> Scene:
    return (
        scene if len(scene) <= most else scene.take(np.sort(random.choice(len(scene), most, replace=False)))
    )


class Transform(Component):
    """A random change to a training sample. A subclass's fields are its settings."""

    # "voxels": the voxels, neighbours and orders are built anew. "pixels": the points lose their pixels and
    # range cells. A change of features alone, or a shift, voids nothing.
    voids: ClassVar[tuple[Literal["voxels", "pixels"], ...]] = ("voxels",)

    @abstractmethod
    def __call__(self, scene: Scene, random: np.random.Generator) -> Scene:
        """Return a changed copy, or `scene` itself to change nothing. Take all randomness from `random`."""


class DropPoints(Transform):
    chance: Fraction

    def __call__(self, scene: Scene, random: np.random.Generator) -> Scene:
        kept = int(np.ceil(len(scene) * (1 - _DROPPED_SHARE)))
        return thin(scene, kept, random) if random.random() < self.chance else scene


class Elastic(Transform):
    cell: PositiveFloat
    magnitude: PositiveFloat

    def __call__(self, scene: Scene, random: np.random.Generator) -> Scene:
        return replace(scene, xyz=scene.xyz + self.magnitude * _smooth_noise(scene.xyz, self.cell, random))


class Jitter(Transform):
    deviation: PositiveFloat

    def __call__(self, scene: Scene, random: np.random.Generator) -> Scene:
        noise = random.standard_normal(scene.xyz.shape, np.float32).clip(-_JITTER_LIMIT, _JITTER_LIMIT)
        return replace(scene, xyz=scene.xyz + self.deviation * noise)


class Thin(Transform):
    sparsest: Fraction

    def __call__(self, scene: Scene, random: np.random.Generator) -> Scene:
        if random.random() < 0.5:
            return scene
        return scene.take(random.random(len(scene), np.float32) < self.sparsest ** random.random())


class ThinWithin(Transform):
    distance: PositiveFloat

    def __call__(self, scene: Scene, random: np.random.Generator) -> Scene:
        x, y, _ = scene.xyz.T
        squares = x * x + y * y
        # A scan that is all within the distance keeps its farthest points.
        reach = min(self.distance**2, float(squares.max()))
        return scene.take(random.random(len(scene), np.float32) * reach <= squares)


class Slope(Transform):
    """A shear, so that what is upright stays so, and heights above the terrain hold."""

    steepest: PositiveFloat

    def __call__(self, scene: Scene, random: np.random.Generator) -> Scene:
        if random.random() < 0.5:
            return scene
        heading, rise = random.uniform(-np.pi, np.pi), self.steepest * random.random() ** 2
        matrix = np.eye(3)
        matrix[:2, 2] = rise * np.cos(heading), rise * np.sin(heading)
        return scene.transformed(matrix)


class Stretch(Transform):
    most: PositiveFloat

    def __call__(self, scene: Scene, random: np.random.Generator) -> Scene:
        if random.random() < 0.5:
            return scene
        return scene.transformed(np.diag([1, 1, self.most ** random.uniform(-1, 1)]))


class LowNoise(Transform):
    chance: Fraction

    def __call__(self, scene: Scene, random: np.random.Generator) -> Scene:
        if random.random() >= self.chance:
            return scene
        noise = scene.take(random.random(len(scene), np.float32) < _MOST_NOISE * random.random() ** 2)
        if not len(noise):
            return scene
        heights, features = noise.columns(HEIGHTS), noise.features.copy()
        above = features[:, heights[-1]] if heights else noise.xyz[:, 2] - scene.xyz[:, 2].min()
        deepest = np.ptp(scene.xyz, axis=0).max() * random.uniform(0.05, 0.5)
        drops = (above + deepest * random.uniform(0.05, 1, len(noise))).astype(np.float32)[:, None]
        features[:, heights] -= drops
        xyz = noise.xyz - drops * np.array([0, 0, 1], np.float32)
        classes, source = np.full_like(noise.classes, IGNORED), np.full(len(noise), NO_FRAME)
        noise = replace(noise, xyz=xyz, features=features, classes=classes, source=source, sights=None)
        return joined([scene, noise])


class Shift(Transform):
    voids = ()
    largest: PositiveFloat

    def __call__(self, scene: Scene, random: np.random.Generator) -> Scene:
        return replace(
            scene, xyz=scene.xyz + random.uniform(-self.largest, self.largest, 3).astype(np.float32)
        )


def transforms_of(settings: AugmentSettings) -> list[Transform]:
    """Those that the config's keys ask for, and then the user's own."""
    return [
        DropPoints(name="drop_points", chance=settings.drop_points),
        *([Thin(name="sparsest", sparsest=settings.sparsest)] if settings.sparsest < 1 else []),
        *([ThinWithin(name="thin_within", distance=settings.thin_within)] if settings.thin_within else []),
        *([Stretch(name="stretch", most=settings.stretch)] if settings.stretch > 1 else []),
        *([LowNoise(name="low_noise", chance=settings.low_noise)] if settings.low_noise else []),
        *([Slope(name="slope", steepest=settings.slope)] if settings.slope else []),
        *(Elastic(name="elastic", cell=cell, magnitude=magnitude) for cell, magnitude in settings.elastic),
        *([Jitter(name="jitter", deviation=settings.jitter)] if settings.jitter else []),
        *([Shift(name="shift", largest=settings.shift)] if settings.shift else []),
        *cast(tuple[Transform, ...], settings.transforms),
    ]


def apply_transforms(scene: Scene, transforms: Iterable[Transform], random: np.random.Generator) -> Scene:
    for transform in transforms:
        # A change in place would reach the cached frame, and would not void its indices.
        arrays: dict[str, Any] = {name: getattr(scene, name) for name in PER_POINT}
        frozen = replace(scene, **{name: _read_only(array) for name, array in arrays.items()})
        changed = transform(frozen, random)
        if not isinstance(changed, Scene):
            raise InputError(f"{transform.name} must return the scene, changed or not.")
        if changed is frozen or not len(changed):
            continue
        if any(len(getattr(changed, name)) != len(changed) for name in PER_POINT):
            raise InputError(f"{transform.name} left arrays of different lengths. Select with `scene.take`.")
        for name, before in arrays.items():
            if (after := getattr(changed, name)) is not getattr(frozen, name):
                arrays[name] = np.require(after, before.dtype, ["C", "W"])
        if "pixels" in transform.voids:
            arrays |= {"source": np.full(len(changed), NO_FRAME), "sights": None}
        elif changed.sights and len(changed.sights.of_point) != len(changed):
            raise InputError(f"{transform.name} left the image features behind. Select with `scene.take`.")
        scene = replace(changed, intact=changed.intact and "voxels" not in transform.voids, **arrays)
    return scene


def _read_only(array: Array) -> Any:
    view = array.view()
    view.flags.writeable = False
    return view


def disturb_features(scene: Scene, settings: AugmentSettings, random: np.random.Generator) -> Scene:
    features = scene.features.copy()
    if columns := scene.columns(COLOUR):
        colours = features[:, columns]
        if random.random() < settings.auto_contrast:
            low, span = colours.min(axis=0), np.ptp(colours, axis=0)
            stretched = np.divide(colours - low, span, out=colours.copy(), where=span > 0)
            colours += random.random() * (stretched - colours)
        if settings.colour_noise:
            colours += settings.colour_noise * (
                random.uniform(-1, 1, 3) + random.standard_normal(colours.shape, np.float32)
            )
        features[:, columns] = colours.clip(0, 1) * (random.random() >= settings.drop_colour)
    if random.random() < settings.drop_normals:
        features[:, scene.columns(NORMAL)] = 0
    for column in scene.columns([INTENSITY, NIR]) if settings.gain > 1 else ():
        features[:, column] *= settings.gain ** random.uniform(-1, 1)
    if (returns := scene.columns(RETURNS)) and random.random() < settings.drop_features:
        # A sensor may also give each pulse a single return.
        features[:, returns] = features[:, returns].mean(axis=0) if random.random() < 0.5 else 1
    for names in BRIGHTNESSES:
        if settings.drop_features and random.random() < settings.drop_features:
            for column in scene.columns(names):  # as `predict` fills a feature that a cloud lacks
                features[:, column] = features[:, column].mean()
    return replace(scene, features=features)


def _smooth_noise(xyz: Float32, cell: float, random: np.random.Generator) -> Float32:
    """Gaussian noise on a grid, blurred twice along each axis and read at the points."""
    # Column by column, since NumPy is slow along a short last axis.
    places = np.column_stack([(values - values.min()) / np.float32(cell) for values in xyz.T])
    shape = [min(int(values.max()) + 6, _LARGEST_GRID) for values in places.T]
    noise = random.standard_normal((*shape, 3), np.float32)
    for axis in (0, 1, 2) * 2:
        noise += np.roll(noise, -1, axis) + np.roll(noise, 1, axis)
        noise /= 3
    return _interpolate(noise, places)


@numba.njit(cache=True, nogil=True)
def _interpolate(grid: Float32, places: Float32) -> Float32:
    """Trilinear, in a grid that repeats."""
    values = np.empty_like(places)
    for point in range(len(places)):
        x = y = z = np.float32(0)
        along_y, along_z = _nodes(places[point, 1], grid.shape[1]), _nodes(places[point, 2], grid.shape[2])
        for i, weight_x in _nodes(places[point, 0], grid.shape[0]):
            for j, weight_y in along_y:
                for k, weight_z in along_z:
                    weight = weight_x * weight_y * weight_z
                    x += weight * grid[i, j, k, 0]
                    y += weight * grid[i, j, k, 1]
                    z += weight * grid[i, j, k, 2]
        values[point, 0], values[point, 1], values[point, 2] = x, y, z
    return values


@numba.njit(cache=True, nogil=True)
def _nodes(place: float, count: int) -> tuple[tuple[Any, Any], ...]:
    """The grid's nodes on either side of a place, each with its weight."""
    below, share = int(place) if place < count else int(place) % count, np.float32(place - np.floor(place))
    above = below + 1 if below + 1 < count else 0
    return (numba.uint64(below), np.float32(1) - share), (numba.uint64(above), share)
