"""The nearest and next-nearest voxel orders.

The mean drifts slowly, so only a thin shell of the unused voxels can win soon. The search keeps nested
shells, each holding every unused voxel within a radius of where the mean once stood. It looks in the
innermost one alone, for as long as the triangle inequality proves that nothing outside is as near.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from numba import int64, njit, uint64

from preprocess.arrays import Float32, Float64, Int32

THINNING = 5.0  # a shell's thickness over that of the next one inside
SMALL_SHELL = 32  # voxels that are quicker to search than to split
MAX_SHELLS = 48
ROUNDING_MARGIN = 1e-12  # relative; far above the error of a float64 distance

Point = tuple[float, float, float]


class _Voxels(NamedTuple):
    """Columns [V] that the search permutes together."""

    x: Float64
    y: Float64
    z: Float64
    rows: Int32  # in the caller's arrays
    squared: Float64  # distance to the mean, as last measured


def spatial_order(centroids: Float32, counts: Int32, start: int, *, rank: Literal[1, 2]) -> Int32:
    """From `start`, append the unused voxel `rank`-th nearest to the weighted mean of those appended.

    Takes centroids [V, 3] and point counts [V]; returns a permutation [V]. Ties go to the lower index.
    """
    _check_arguments(centroids, counts, start, rank)
    if len(centroids) == 0:
        return np.empty(0, np.int32)
    x, y, z = np.array(centroids.T, np.float64, order="C")
    voxels = _Voxels(x, y, z, np.arange(len(x), dtype=np.int32), np.zeros(len(x)))
    thicknesses = max(np.ptp(x), np.ptp(y), np.ptp(z)) / THINNING ** np.arange(1, MAX_SHELLS)
    _sort_by_shells(voxels, counts.astype(np.float64), int(start), int(rank), thicknesses)
    return voxels.rows


def literal_spatial_order(centroids: Float32, counts: Int32, start: int, *, rank: Literal[1, 2]) -> Int32:
    """The definition of `spatial_order`, in quadratic time."""
    _check_arguments(centroids, counts, start, rank)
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


def _check_arguments(centroids: Float32, counts: Int32, start: int, rank: int) -> None:
    if centroids.shape[1:] != (3,) or centroids.dtype != np.float32:
        raise ValueError(f"centroids must be float32 [V, 3], not {centroids.dtype} {centroids.shape}")
    if not np.isfinite(centroids).all():
        raise ValueError("centroids must be finite")
    if counts.shape != (len(centroids),) or not (counts >= 1).all():
        raise ValueError(f"counts must be at least 1 for each of the {len(centroids)} voxels")
    if len(centroids) and not 0 <= start < len(centroids):
        raise ValueError(f"start must lie in [0, {len(centroids)}), not {start}")
    if rank not in (1, 2):
        raise ValueError(f"rank must be 1 or 2, not {rank}")


@njit(cache=True, nogil=True)
def _sort_by_shells(voxels: _Voxels, weights: Float64, start: int, rank: int, thicknesses: Float64) -> None:
    """Slots below `used` are in their final order; each shell is the slots from there to its own end."""
    x, y, z, rows, _ = voxels
    scratch = np.empty_like(rows)
    ends, radii, centres = np.full(MAX_SHELLS, len(x)), np.full(MAX_SHELLS, np.inf), np.zeros((MAX_SHELLS, 3))
    shell = 0
    moment_x = moment_y = moment_z = total = 0.0
    _swap(voxels, 0, start)
    for used in range(1, len(x) - 1):
        weight = weights[rows[used - 1]]
        moment_x += x[used - 1] * weight
        moment_y += y[used - 1] * weight
        moment_z += z[used - 1] * weight
        total += weight
        mean = (moment_x / total, moment_y / total, moment_z / total)

        while True:
            winning = _measure(voxels, used, ends[shell], mean, rank)
            distance = math.sqrt(winning)
            centre = (centres[shell, 0], centres[shell, 1], centres[shell, 2])
            reach = radii[shell] * (1 - ROUNDING_MARGIN) - math.sqrt(_squared_distance(centre, mean))
            if distance < reach:  # nothing outside the shell is nearer than `reach`
                break
            shell -= 1

        # A shell thinner than one move of the mean would not outlive this step.
        thinnest = distance * max(weight / total, ROUNDING_MARGIN)
        while ends[shell] - used > SMALL_SHELL and shell + 1 < MAX_SHELLS and thicknesses[shell] > thinnest:
            reach = min(reach, distance + thicknesses[shell])
            ends[shell + 1] = _partition(voxels, used, ends[shell], max(reach**2, winning), scratch)
            shell += 1
            radii[shell] = reach
            centres[shell, 0], centres[shell, 1], centres[shell, 2] = mean

        _swap(voxels, used, _winning_slot(voxels, used, ends[shell], winning, rank))


@njit(cache=True, nogil=True)
def _squared_distance(one: Point, other: Point) -> float:
    return (one[0] - other[0]) ** 2 + (one[1] - other[1]) ** 2 + (one[2] - other[2]) ** 2


@njit(cache=True, nogil=True)
def _measure(voxels: _Voxels, first: int, end: int, mean: Point, rank: int) -> float:
    """Renew the squared distances in [first, end); return the `rank`-th least, infinite if there is none."""
    x, y, z, _, squared = voxels
    slots = range(uint64(first), uint64(end))  # unsigned, or Numba's test for negative indices bars SIMD
    for slot in slots:
        squared[slot] = _squared_distance((x[slot], y[slot], z[slot]), mean)
    least = second = np.inf
    for slot in slots:
        second = min(second, max(least, squared[slot]))
        least = min(least, squared[slot])
    return least if rank == 1 else second


@njit(cache=True, nogil=True)
def _partition(voxels: _Voxels, first: int, end: int, squared_radius: float, scratch: Int32) -> int:
    """Move the voxels of [first, end) that lie within the radius to its front; return where they end."""
    inside = 0
    for slot in range(uint64(first), uint64(end)):
        scratch[uint64(inside)] = slot
        inside += voxels.squared[slot] <= squared_radius
    for i in range(inside):
        _swap(voxels, first + i, scratch[i])
    return first + inside


@njit(cache=True, nogil=True)
def _winning_slot(voxels: _Voxels, first: int, end: int, winning: float, rank: int) -> int:
    """Of the voxels at the squared distance `winning`, the one that is `rank`-th by distance, then row."""
    least = second = 1 << 62
    for slot in range(uint64(first), uint64(end)):
        if voxels.squared[slot] <= winning:
            key = -1 if voxels.squared[slot] < winning else voxels.rows[slot] << 31 | int64(slot)
            second = min(second, max(least, key))
            least = min(least, key)
    return (least if rank == 1 else second) & 0x7FFFFFFF


@njit(cache=True, nogil=True)
def _swap(voxels: _Voxels, one: int, other: int) -> None:
    x, y, z, rows, squared = voxels
    i, j = uint64(one), uint64(other)
    x[i], y[i], z[i], x[j], y[j], z[j] = x[j], y[j], z[j], x[i], y[i], z[i]
    rows[i], squared[i], rows[j], squared[j] = rows[j], squared[j], rows[i], squared[i]
