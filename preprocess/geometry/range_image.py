"""Spherical projection about the origin. Row 0 is the top; azimuth falls from +180° with the column."""

from dataclasses import dataclass

import numba
import numpy as np

from preprocess.arrays import Float32, Int32


@dataclass(frozen=True)
class RangeImage:
    point_to_cell: Int32  # [N] row * width + column, also for a point that lost its cell to a nearer one
    cell_to_point: Int32  # [height, width] the cell's nearest point, -1 if it has none


def render_range_image(xyz: Float32, height: int, width: int, up: float, down: float) -> RangeImage:
    """`up` and `down` are the elevations of the image's edges in degrees; points past them are clamped."""
    # NumPy's vectorised arctan2 is several times quicker than Numba's scalar one.
    x, y, z = np.ascontiguousarray(xyz.T, np.float64)
    planar_squared = x * x + y * y
    azimuth, elevation = np.arctan2(y, x), np.arctan2(z, np.sqrt(planar_squared))
    cells, nearest = _render(
        azimuth, elevation, planar_squared + z * z, height, width, np.radians(up), np.radians(down)
    )
    return RangeImage(cells, nearest.reshape(height, width))


@numba.njit(cache=True, nogil=True)
def _render(
    azimuth: np.ndarray,
    elevation: np.ndarray,
    distance: np.ndarray,
    height: int,
    width: int,
    up: float,
    down: float,
) -> tuple[Int32, Int32]:
    cells = np.empty(len(azimuth), np.int32)
    nearest = np.full(height * width, -1, np.int32)
    for point in range(len(azimuth)):
        column = min(max(int(width * 0.5 * (1 - azimuth[point] / np.pi)), 0), width - 1)
        row = min(max(int(height * (up - elevation[point]) / (up - down)), 0), height - 1)
        cells[point] = cell = row * width + column
        if nearest[cell] < 0 or distance[point] < distance[nearest[cell]]:
            nearest[cell] = point
    return cells, nearest
