"""The fixed turns under which a frame is cached, so that voxel grids and convolution taps see several."""

import numba
import numpy as np
from numba import uint64

from preprocess.arrays import Array, Float32, Float64

_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))  # spreads any number of views evenly, so adding one keeps the rest


def turn_about_z(angle: float) -> Float64:
    """[3, 3] to multiply row vectors by."""
    return np.array([[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def view_matrix(view: int) -> Float64:
    """View 0 is the frame as it is. Odd views are mirrored too."""
    return turn_about_z(view * _GOLDEN_ANGLE) * [1, -1 if view % 2 else 1, 1]


def transformed(vectors: Array, matrix: Array) -> Float32:
    """vectors @ matrix, without BLAS, whose rounding depends on the machine and whose threads are its own."""
    flat = np.ascontiguousarray(vectors, np.float32).ravel()
    return _product(flat, tuple(np.asarray(matrix, np.float64).ravel().tolist())).reshape(-1, 3)


@numba.njit(cache=True, nogil=True)
def _product(vectors: Float32, matrix: tuple[float, ...]) -> Float32:
    """Both are flat, and the indices unsigned, so that the loop vectorises."""
    result = np.empty_like(vectors)
    for row in range(len(vectors) // 3):
        x, y, z = vectors[uint64(3 * row)], vectors[uint64(3 * row + 1)], vectors[uint64(3 * row + 2)]
        result[uint64(3 * row)] = x * matrix[0] + y * matrix[3] + z * matrix[6]
        result[uint64(3 * row + 1)] = x * matrix[1] + y * matrix[4] + z * matrix[7]
        result[uint64(3 * row + 2)] = x * matrix[2] + y * matrix[5] + z * matrix[8]
    return result
