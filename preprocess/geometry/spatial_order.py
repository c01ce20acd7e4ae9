"""FEAST's nearest and next-nearest voxel orders."""

from typing import Literal

import numpy as np

from preprocess.arrays import Float32, Int32


def spatial_order(centroids: Float32, counts: Int32, start: int, *, rank: Literal[1, 2]) -> Int32:
    """From `start`, append the unused voxel `rank`-th nearest to the weighted mean of those appended."""
    return literal_spatial_order(centroids, counts, start, rank=rank)


def literal_spatial_order(centroids: Float32, counts: Int32, start: int, *, rank: Literal[1, 2]) -> Int32:
    """The definition of `spatial_order`, in quadratic time."""
    x, y, z = np.array(centroids.T, np.float64, order="C")
    order = np.empty(len(x), np.int32)
    used = np.zeros(len(x), np.bool_)
    moment, weight = np.zeros(3), 0.0
    voxel = start
    for step in range(len(x)):
        order[step], used[voxel] = voxel, True
        moment += centroids[voxel].astype(np.float64) * counts[voxel]
        weight += float(counts[voxel])
        mean = moment / weight
        squared = (x - mean[0]) ** 2 + (y - mean[1]) ** 2 + (z - mean[2]) ** 2
        squared[used] = np.inf
        voxel = int(squared.argmin())
        if rank == 2 and step < len(x) - 2:
            squared[voxel] = np.inf
            voxel = int(squared.argmin())
    return order
