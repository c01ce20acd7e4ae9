"""Where a point lies between the lowest and the highest point of its vertical column."""

import numpy as np
from numba import njit, uint64

from preprocess.arrays import Array, Bool, Float32, Int32
from preprocess.geometry.voxels import voxelize

COLUMN_LEVELS = 4
_KERB = 0.3  # metres
_NOISE = np.float32(0.02)  # metres; a smaller difference in height means nothing


def on_the_ground(xyz: Array) -> Bool:
    """The points that are no more than a kerb above the lowest of their square metre."""
    return column_heights(xyz.astype(np.float32), 1.0)[:, 0] < np.log(_KERB)


def column_heights(xyz: Float32, edge: float) -> Float32:
    """[N, 2 * COLUMN_LEVELS]: log(height above the lowest) and log(depth below the highest), for columns
    of `edge`, then of twice that, and so on. The logarithm lets a kerb count beside a wall."""
    levels = voxelize(xyz * np.array([1, 1, 0], np.float32), edge, COLUMN_LEVELS).levels
    z, finest = xyz[:, 2].copy(), np.arange(len(levels[0].cells), dtype=np.int32)
    lowest, highest, bounds = z, z, list[Float32]()
    for level in levels:
        finer = lowest, highest
        lowest, highest = (np.full(len(level.cells), bound, np.float32) for bound in (np.inf, -np.inf))
        np.minimum.at(lowest, level.from_finer, finer[0])
        np.maximum.at(highest, level.from_finer, finer[1])
        finest = level.from_finer.take(finest) if bounds else finest
        bounds += [lowest.take(finest), highest.take(finest)]
    gaps = np.empty((len(z), len(bounds)), np.float32)
    _fill_gaps(z, levels[0].from_finer, np.column_stack(bounds), gaps)
    return np.log(gaps, out=gaps)


@njit(cache=True, nogil=True)
def _fill_gaps(z: Float32, column_of_point: Int32, bounds: Float32, gaps: Float32) -> None:
    for point, column in enumerate(column_of_point):
        for place in range(2 * COLUMN_LEVELS):
            gaps[point, place] = abs(z[point] - bounds[uint64(column), place]) + _NOISE
