"""Batches whose levels have PTv3's four orders. The loader makes them, so that a GPU never has to sort."""

from dataclasses import replace

import numpy as np

from feast.config.schema import Config
from feast.data.batch import Batch, Level, index_tensor
from feast.data.patches import PatchSampler
from feast.data.samplers import Sampler, VoxelCropSampler, VoxelSampler
from feast.data.scene import Scene
from preprocess.arrays import Array
from preprocess.geometry.curves import Curve, curve_order

# By name, a curve and the axes that it reads
CURVES: dict[str, tuple[Curve, list[int]]] = {
    "z": ("z", [0, 1, 2]),
    "z_transposed": ("z", [1, 0, 2]),
    "hilbert": ("hilbert", [0, 1, 2]),
    "hilbert_transposed": ("hilbert", [1, 0, 2]),
}


def with_curves(level: Level) -> Level:
    """For the level of a single cloud."""
    cells = level.cells.numpy()
    orders = {
        name: index_tensor(curve_order(cells[:, axes], curve)) for name, (curve, axes) in CURVES.items()
    }
    return replace(level, orders=orders)


class _Curves(Sampler):
    def _batch(self, scene: Scene, moved_by: Array, random: np.random.Generator | None) -> Batch:
        batch: Batch = super()._batch(scene, moved_by, random)  # type: ignore[safe-super, assignment]
        return replace(batch, levels=[with_curves(level) for level in batch.levels])


class CurveSampler(_Curves, VoxelSampler):
    pass


class CurveCropSampler(_Curves, VoxelCropSampler):
    pass


class CurvePatchSampler(_Curves, PatchSampler):
    pass


def curve_sampler(config: Config) -> Sampler:
    if voxels := config.patches.voxels:
        return CurvePatchSampler(config, voxels)
    most_voxels = config.train.max_voxels
    return CurveCropSampler(config, most_voxels) if most_voxels else CurveSampler(config)
