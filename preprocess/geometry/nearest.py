"""Exact nearest neighbours within one cloud."""

import numpy as np
from numba import njit

from preprocess.arrays import Float32, Float64, Int32, Int64


def nearest_neighbours(points: Float32, k: int) -> Int32:
    """[N, k]: each point's nearest other points, nearest first, ties to the lower index, padded with -1."""
    by_x = np.argsort(points[:, 0])
    return _sweep(np.ascontiguousarray(points[by_x], np.float64), by_x, k)


@njit(cache=True, nogil=True)
def _sweep(points: Float64, rows: Int64, k: int) -> Int32:
    neighbours = np.full((len(points), k), -1, np.int32)
    for i in range(len(points) if k else 0):
        best, found = np.full(k, np.inf), neighbours[rows[i]]
        for step in (-1, 1):
            j = i + step
            while 0 <= j < len(points) and (points[j, 0] - points[i, 0]) ** 2 <= best[-1]:
                squared = 0.0
                for axis in range(3):
                    squared += (points[j, axis] - points[i, axis]) ** 2
                slot = k
                while slot and (squared, rows[j]) < (best[slot - 1], found[slot - 1]):
                    if slot < k:
                        best[slot], found[slot] = best[slot - 1], found[slot - 1]
                    slot -= 1
                if slot < k:
                    best[slot], found[slot] = squared, rows[j]
                j += step
    return neighbours
