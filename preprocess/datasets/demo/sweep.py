"""One turn of a spinning LiDAR."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from preprocess.arrays import Float32, Float64
from preprocess.datasets.demo.rig import Lidar
from preprocess.datasets.demo.scene import Scene

_REMISSION_NOISE = 0.03


@dataclass(frozen=True)
class Sweep:
    xyz: Float32  # [N, 3] as measured, in the LiDAR's frame
    surface_xyz: Float64  # [N, 3] the same without noise
    remission: Float32  # [N] in [0, 1]
    labels: NDArray[np.uint32]  # [N] raw id, with the instance in the high 16 bits


def sweep(scene: Scene, lidar: Lidar, pose: Float64, rng: np.random.Generator) -> Sweep:
    directions = _beam_directions(lidar)
    hits = scene.cast(pose[:3, 3], directions @ pose[:3, :3].T)
    returned = hits.distances < lidar.max_range
    directions, ranges, solids = directions[returned], hits.distances[returned, None], hits.solids[returned]
    measured = directions * rng.normal(ranges, lidar.range_noise)
    remission = rng.normal(scene.remissions[solids], _REMISSION_NOISE).clip(0, 1)
    return Sweep(
        measured.astype(np.float32), directions * ranges, remission.astype(np.float32), scene.labels[solids]
    )


def _beam_directions(lidar: Lidar) -> Float64:
    """Through the centres of a beams x columns range image, so that each return has a cell of its own."""
    rows, columns = np.mgrid[: lidar.beams, : lidar.columns].reshape(2, -1) + 0.5
    elevation = np.radians(lidar.up_degrees + (lidar.down_degrees - lidar.up_degrees) * rows / lidar.beams)
    azimuth = np.pi * (1 - 2 * columns / lidar.columns)
    level = np.cos(elevation)
    return np.column_stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)])
