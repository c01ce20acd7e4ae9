"""Smaller scenes by their voxels, however many points each voxel holds."""

import numpy as np

from feast.data.scene import Scene
from feast.data.transforms import crop
from preprocess.geometry.correspondences import first_occurrences
from preprocess.geometry.voxels import voxelize

_FEWEST_PER_VOXEL = 2  # on average; with one, training would never see an offset within a voxel


def crop_voxels(scene: Scene, edge: float, share: float, most: int, random: np.random.Generator) -> Scene:
    """All points of the voxels nearest to a random one: a `share` of the voxels, and at `most` so many."""
    (level,) = voxelize(scene.xyz, edge, levels=1).levels
    count = min(int(np.ceil(share * len(level.cells))), most)
    offsets = level.centroids - level.centroids[random.integers(len(level.cells))]
    kept = np.zeros(len(offsets), bool)
    kept[np.argpartition(np.einsum("ij,ij->i", offsets, offsets), count - 1)[:count]] = True
    return scene.take(np.flatnonzero(kept[level.from_finer]))


def thin_voxels(scene: Scene, edge: float, most: int, random: np.random.Generator) -> Scene:
    """At `most` so many points. Every voxel stays, unless that would leave each with too few."""
    if len(scene) <= most:
        return scene
    shuffled = random.permutation(len(scene))
    firsts = first_occurrences(voxelize(scene.xyz, edge, levels=1).point_to_voxel[shuffled])
    ranked = np.concatenate([shuffled[firsts], np.delete(shuffled, firsts)])
    return crop(scene.take(np.sort(ranked[: max(most, _FEWEST_PER_VOXEL * len(firsts))])), most, random)
