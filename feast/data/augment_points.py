"""Random changes to a scene's points. Those that spoil the cached indices clear `Scene.intact`."""

from dataclasses import replace

import numba
import numpy as np

from feast.config.training import AugmentSettings
from feast.data.scene import Scene
from preprocess.arrays import Float32, Float64
from preprocess.datasets.base import COLOUR, NORMAL
from preprocess.geometry.views import turn_about_z
from preprocess.intake.values import BRIGHTNESSES

_JITTER_LIMIT = 4  # standard deviations
_DROPPED_SHARE = 0.2
_LARGEST_GRID = 96  # cells a side; the noise repeats beyond, so a stray point costs no memory


def draw_transform(settings: AugmentSettings, random: np.random.Generator) -> Float64:
    """[3, 3] to multiply row vectors by: scale, a turn about z, tilts about the other axes, and mirrors."""
    matrix = np.eye(3) * random.uniform(*settings.scale, size=3 if settings.scale_per_axis else 1)
    if random.random() < settings.rotate:
        matrix = matrix @ turn_about_z(random.uniform(-np.pi, np.pi))
    for shift in (1, 2) if settings.tilt else ():
        if random.random() < 0.5:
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


def distort(scene: Scene, settings: AugmentSettings, random: np.random.Generator) -> Scene:
    """Drop points, bend, jitter and shift."""
    if random.random() < settings.drop_points:
        scene = thin(scene, int(np.ceil(len(scene) * (1 - _DROPPED_SHARE))), random)
    xyz = scene.xyz
    for cell, magnitude in settings.elastic:
        xyz = xyz + magnitude * _smooth_noise(xyz, cell, random)
    if settings.jitter:
        xyz = xyz + settings.jitter * random.standard_normal(xyz.shape, np.float32).clip(
            -_JITTER_LIMIT, _JITTER_LIMIT
        )
    intact = scene.intact and xyz is scene.xyz
    if settings.shift:
        xyz = xyz + random.uniform(-settings.shift, settings.shift, 3).astype(np.float32)
    return replace(scene, xyz=xyz, intact=intact)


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
    for names in BRIGHTNESSES if settings.drop_features else ():
        if random.random() < settings.drop_features:
            for column in scene.columns(names):  # as `predict` fills a feature that a cloud lacks
                features[:, column] = features[:, column].mean()
    return replace(scene, features=features)


def _smooth_noise(xyz: Float32, cell: float, random: np.random.Generator) -> Float32:
    """Gaussian noise on a grid, blurred twice along each axis and read at the points."""
    places = (xyz - xyz.min(axis=0)) / np.float32(cell)
    shape = np.minimum(places.max(axis=0).astype(int) + 6, _LARGEST_GRID)
    noise = random.standard_normal((*shape, 3), np.float32)
    for axis in (0, 1, 2) * 2:
        noise = np.mean([np.roll(noise, shift, axis) for shift in (-1, 0, 1)], axis=0)
    return _interpolate(noise, places)


@numba.njit(cache=True, nogil=True)
def _interpolate(grid: Float32, places: Float32) -> Float32:
    """Trilinear, in a grid that repeats."""
    values = np.zeros_like(places)
    for point in range(len(places)):
        x, y, z = places[point, 0], places[point, 1], places[point, 2]
        for i in range(int(x), int(x) + 2):
            for j in range(int(y), int(y) + 2):
                for k in range(int(z), int(z) + 2):
                    weight = (1 - abs(x - i)) * (1 - abs(y - j)) * (1 - abs(z - k))
                    node = grid[i % grid.shape[0], j % grid.shape[1], k % grid.shape[2]]
                    for axis in range(3):
                        values[point, axis] += weight * node[axis]
    return values
