"""The fixed turns under which a frame is cached, so that voxel grids and convolution taps see several."""

import numba
import numpy as np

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
    return _product(np.ascontiguousarray(vectors, np.float32), np.ascontiguousarray(matrix, np.float64))


@numba.njit(cache=True, nogil=True)
def _product(vectors: Float32, matrix: Float64) -> Float32:
    result = np.empty_like(vectors)
    for row in range(len(vectors)):
        x, y, z = vectors[row, 0], vectors[row, 1], vectors[row, 2]
        for axis in range(3):
            result[row, axis] = x * matrix[0, axis] + y * matrix[1, axis] + z * matrix[2, axis]
    return result
