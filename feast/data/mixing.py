"""Two scenes made into one."""

from collections.abc import Callable, Sequence

import numpy as np

from feast.config.training import AugmentSettings
from feast.data.scene import Scene, joined
from preprocess.arrays import Bool
from preprocess.geometry.views import turn_about_z


def mix(
    scene: Scene, partner: Callable[[], Scene], settings: AugmentSettings, random: np.random.Generator
) -> Scene:
    """At most one of the three methods. `partner` loads another scene."""
    draw = random.random()
    if draw < settings.mix3d:
        return joined([scene, partner().transformed(turn_about_z(random.uniform(-np.pi, np.pi)))])
    if draw < settings.mix3d + settings.lasermix:
        return lasermix(scene, partner(), bands=int(random.integers(3, 7)))
    if draw < settings.mix3d + settings.lasermix + settings.polarmix:
        return polarmix(scene, partner(), settings.polarmix_classes, random)
    return scene


def lasermix(first: Scene, second: Scene, bands: int) -> Scene:
    """Alternate bands of elevation (Kong et al., CVPR 2023). They divide the first scan's span evenly."""
    elevations = [np.arctan2(z, np.sqrt(x * x + y * y)) for x, y, z in (first.xyz.T, second.xyz.T)]
    low, high = np.percentile(elevations[0], [1, 99])
    edges = np.linspace(low, high, bands + 1)[1:-1]
    own, other = (np.logical_xor.reduce(elevation > edges[:, None]) for elevation in elevations)
    return _swapped(first, own, second, other)


def polarmix(
    first: Scene, second: Scene, pasted_classes: Sequence[int], random: np.random.Generator
) -> Scene:
    """Swap a half turn, and paste the second scan's objects at three headings (Xiao et al., NeurIPS 2022)."""
    heading = random.uniform(-np.pi, np.pi)
    own, other = (
        scene.xyz[:, 0] * np.cos(heading) + scene.xyz[:, 1] * np.sin(heading) > 0 for scene in (first, second)
    )
    objects = np.isin(second.classes, pasted_classes)
    angles = [0, *((np.arange(2) + random.random(2)) * 2 * np.pi / 3)]
    copies = [second.take(np.flatnonzero(objects)).transformed(turn_about_z(angle)) for angle in angles]
    return joined([_swapped(first, own, second, other & ~objects), *copies])


def _swapped(first: Scene, leaving: Bool, second: Scene, arriving: Bool) -> Scene:
    if leaving.all() and not arriving.any():
        return first
    return joined([first.take(np.flatnonzero(~leaving)), second.take(np.flatnonzero(arriving))])
