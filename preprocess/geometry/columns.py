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
    spans, bounds = np.column_stack([z, z]), list[Float32]()
    for level in levels:
        spans = _merged_spans(spans, level.from_finer, len(level.cells))
        finest = level.from_finer.take(finest) if bounds else finest
        bounds.append(spans.take(finest, axis=0))
    gaps = np.empty((len(z), 2 * COLUMN_LEVELS), np.float32)
    _fill_gaps(z, levels[0].from_finer, np.hstack(bounds), gaps)
    return np.log(gaps, out=gaps)


@njit(cache=True, nogil=True)
def _merged_spans(spans: Float32, columns: Int32, count: int) -> Float32:
    """[count, 2]: the lowest and the highest value of the spans in each column."""
    merged = np.empty((count, 2), np.float32)
    merged[:, 0], merged[:, 1] = np.inf, -np.inf
    for row, column in enumerate(columns):
        place = uint64(column)
        merged[place, 0] = min(merged[place, 0], spans[row, 0])
        merged[place, 1] = max(merged[place, 1], spans[row, 1])
    return merged


@njit(cache=True, nogil=True)
def _fill_gaps(z: Float32, column_of_point: Int32, bounds: Float32, gaps: Float32) -> None:
    for point, column in enumerate(column_of_point):
        for place in range(2 * COLUMN_LEVELS):
            gaps[point, place] = abs(z[point] - bounds[uint64(column), place]) + _NOISE
