"""Spherical projection about the origin. Row 0 is the top; azimuth falls from +180° with the column."""

from dataclasses import dataclass

import numpy as np
from numba import float32, njit, uint64

from preprocess.arrays import Float32, Int32

# atan(t) / t in powers of t squared, the highest first: a least-squares fit on [0, 1], good to 3e-7 radians
_ARCTAN = (0.006658075, -0.033104606, 0.078999095, -0.13195862, 0.19796881, -0.33316, 0.99999565)
_DOUBT = 1e-5  # radians; several times the error of the fit and of float32 together
_SAFE_SQUARES = (1e-20, 1e20)  # float32 neither underflows nor overflows between them


@dataclass(frozen=True)
class RangeImage:
    point_to_cell: Int32  # [N] row * width + column, also for a point that lost its cell to a nearer one
    cell_to_point: Int32  # [height, width] the cell's nearest point, -1 if it has none


def render_range_image(xyz: Float32, height: int, width: int, up: float, down: float) -> RangeImage:
    """`up` and `down` are the elevations of the image's edges in degrees; points past them are clamped."""
    xyz, top, bottom = np.ascontiguousarray(xyz, np.float32), np.radians(up), np.radians(down)
    # A quick estimate settles all but the few points that lie at a cell's edge.
    cells = _estimate_cells(xyz.ravel(), height, width, top, bottom)
    doubtful = np.flatnonzero(cells < 0)
    cells[doubtful] = _exact_cells(xyz.take(doubtful, axis=0), height, width, top, bottom)
    return RangeImage(cells, _nearest_points(xyz.ravel(), cells, height * width).reshape(height, width))


def _exact_cells(xyz: Float32, height: int, width: int, top: float, bottom: float) -> Int32:
    """The definition of `point_to_cell`, for edges in radians."""
    x, y, z = np.ascontiguousarray(xyz.T, np.float64)
    column = width * 0.5 * (1 - np.arctan2(y, x) / np.pi)
    row = height * (top - np.arctan2(z, np.sqrt(x * x + y * y))) / (top - bottom)
    # These clamp NaN too: a cell is used as an index without a check.
    row, column = np.fmin(np.fmax(row, 0), height - 1), np.fmin(column, width - 1)
    return row.astype(np.int32) * width + column.astype(np.int32)


@njit(cache=True, nogil=True, error_model="numpy")
def _estimate_cells(xyz: Float32, height: int, width: int, top: float, bottom: float) -> Int32:
    """-1 where in doubt. `xyz` is flat, and all is float32 and free of branches, so the loop vectorises."""
    cells = np.empty(len(xyz) // 3, np.int32)
    for point in range(len(cells)):
        x, y, z = xyz[uint64(3 * point)], xyz[uint64(3 * point + 1)], xyz[uint64(3 * point + 2)]
        squared = x * x + y * y
        column = _sure_bin(float32(np.pi) - _arctan2(y, x), float32(width / (2 * np.pi)), width)
        row = _sure_bin(
            float32(top) - _arctan2(z, np.sqrt(squared)), float32(height / (top - bottom)), height
        )
        safe = (squared > float32(_SAFE_SQUARES[0])) & (squared < float32(_SAFE_SQUARES[1]))
        cells[point] = row * width + column if safe & (row >= 0) & (column >= 0) else -1
    return cells


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _arctan2(y: np.float32, x: np.float32) -> np.float32:
    steep = abs(y) > abs(x)
    ratio = (abs(x) if steep else abs(y)) / (abs(y) if steep else abs(x))
    series = float32(0)
    for coefficient in _ARCTAN:
        series = series * (ratio * ratio) + float32(coefficient)
    angle = float32(np.pi / 2) - series * ratio if steep else series * ratio
    return np.copysign(float32(np.pi) - angle if x < 0 else angle, y)


@njit(cache=True, nogil=True, inline="always")
def _sure_bin(angle: np.float32, bins_per_radian: np.float32, bins: int) -> np.int32:
    """The angle's bin, clamped; -1 if the angle's error could change it."""
    low = min(max(float32(0), (angle - float32(_DOUBT)) * bins_per_radian), float32(bins - 1))
    high = min(max(float32(0), (angle + float32(_DOUBT)) * bins_per_radian), float32(bins - 1))
    return np.int32(low) if np.int32(low) == np.int32(high) else np.int32(-1)


@njit(cache=True, nogil=True)
def _nearest_points(xyz: Float32, cells: Int32, cell_count: int) -> Int32:
    squared = np.empty(len(cells) + 1)
    squared[0] = np.inf  # for point -1
    for point in range(len(cells)):
        x, y, z = xyz[uint64(3 * point)], xyz[uint64(3 * point + 1)], xyz[uint64(3 * point + 2)]
        squared[uint64(point + 1)] = np.float64(x) ** 2 + np.float64(y) ** 2 + np.float64(z) ** 2
    nearest = np.full(cell_count, -1, np.int32)
    for point, cell in enumerate(cells):
        other = nearest[uint64(cell)]
        nearer = squared[uint64(point + 1)] < squared[uint64(other + 1)]
        nearest[uint64(cell)] = other + nearer * (point - other)  # a branch would be mispredicted
    return nearest
