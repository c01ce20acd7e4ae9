"""Several scenes made into one."""

from collections.abc import Callable, Sequence

import numpy as np

from feast.config.training import AugmentSettings
from feast.data.scene import Scene, joined
from preprocess.arrays import Bool
from preprocess.geometry.views import turn_about_z

_SECTORS = 4
_EDGE_PLAY = 0.3  # of a sector's width, to either side


def mix(
    scene: Scene,
    partner: Callable[[], Scene],
    settings: AugmentSettings,
    random: np.random.Generator,
    *,
    turned: bool = False,
) -> Scene:
    """At most one of the methods. `partner` loads another scene, which may come `turned` at random."""
    draw = random.random()
    if draw < settings.mix3d:
        other = partner()
        return joined(
            [scene, other if turned else other.transformed(turn_about_z(random.uniform(-np.pi, np.pi)))]
        )
    if draw < settings.mix3d + settings.lasermix:
        return lasermix(scene, partner(), bands=int(random.integers(3, 7)))
    if draw < settings.mix3d + settings.lasermix + settings.polarmix:
        return polarmix(scene, partner(), settings.polarmix_classes, random)
    if draw < settings.mix3d + settings.lasermix + settings.polarmix + settings.sectormix:
        return sectormix([scene, *(partner() for _ in range(_SECTORS - 1))], settings.mirror, random)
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
    objects = second.is_of(pasted_classes)
    angles = [0, *((np.arange(2) + random.random(2)) * 2 * np.pi / 3)]
    copies = [second.take(objects).transformed(turn_about_z(angle)) for angle in angles]
    return joined([_swapped(first, own, second, other & ~objects), *copies])


def sectormix(scenes: Sequence[Scene], mirror: float, random: np.random.Generator) -> Scene:
    """A sector of each scan, perhaps mirrored. They fill one turn, so a step sees more places at no cost."""
    count, parts = len(scenes), []
    edges = np.arange(count) + random.uniform(-_EDGE_PLAY, _EDGE_PLAY, count)
    edges = (edges / count + random.random()) * 2 * np.pi
    for scene, start, stop in zip(scenes, edges, np.roll(edges, -1), strict=True):
        signs = np.append(np.where(random.random(2) < mirror, -1, 1), 1)
        after_start, after_stop = (
            scene.xyz @ (signs * [-np.sin(edge), np.cos(edge), 0]).astype(np.float32) > 0
            for edge in (start, stop)
        )
        parts.append(scene.take(after_start & ~after_stop).transformed(np.diag(signs)))
    return joined(parts) if any(map(len, parts)) else scenes[0]


def _swapped(first: Scene, leaving: Bool, second: Scene, arriving: Bool) -> Scene:
    if leaving.all() and not arriving.any():
        return first
    return joined([first.take(~leaving), second.take(arriving)])
