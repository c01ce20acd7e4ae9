"""Voxel levels of a cloud. Every level is in Z-order, so a voxel's children are consecutive rows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numba import njit, uint64

from preprocess.arrays import Float32, Float64, Int32, Int64
from preprocess.errors import InputError
from preprocess.geometry.curves import z_order_cells, z_order_keys
from preprocess.geometry.sorting import sorted_with_rows

CELL_LIMIT = 2**20  # cells on each side of the origin that a 63-bit key can hold


@dataclass(frozen=True)
class VoxelLevel:
    cells: Int32  # [V, 3] floor(xyz / edge); the edge doubles with each level
    centroids: Float32  # [V, 3] mean of the voxel's points, metres
    counts: Int32  # [V] points in the voxel
    from_finer: Int32  # this level's row for each voxel of the level below; at level 0, for each point


@dataclass(frozen=True)
class Voxels:
    levels: tuple[VoxelLevel, ...]

    @property
    def point_to_voxel(self) -> Int32:
        return self.levels[0].from_finer

    @property
    def sizes(self) -> Int32:
        return np.array([len(level.cells) for level in self.levels], np.int32)


def voxelize(xyz: Float32, size: float, levels: int) -> Voxels:
    """Group finite points into cubes of `size` metres, then of twice that, and so on."""
    xyz = np.ascontiguousarray(xyz, np.float32)
    columns, reach = _cell_columns(xyz.ravel(), float(size))
    if reach >= CELL_LIMIT:
        raise InputError(
            f"a point lies {np.abs(xyz).max():.3g} m from the origin, and voxels of {size} m reach "
            f"{CELL_LIMIT * size:.3g} m. Remove the point, centre the cloud or raise voxelize.size."
        )
    # Any power of two beyond the reach gives the same order, and the least gives the shortest keys.
    shift = 1 << reach.bit_length()
    columns += shift
    voxel_keys, point_to_voxel = _group(*sorted_with_rows(z_order_keys(columns.T)))
    cells = z_order_cells(voxel_keys)
    cells -= shift
    return build_levels(xyz, point_to_voxel, cells, levels)


def build_levels(xyz: Float32, point_to_voxel: Int32, cells: Int32, levels: int) -> Voxels:
    """All levels from the finest one's cells, given in Z-order."""
    totals = _point_totals(np.ascontiguousarray(xyz, np.float32).ravel(), point_to_voxel, len(cells))
    built = [VoxelLevel(cells, *_means(totals), point_to_voxel)]
    for _ in range(1, levels):
        cells, parents = coarser_cells(cells)
        totals = _merge_totals(totals, parents)
        built.append(VoxelLevel(cells, *_means(totals), parents))
    return Voxels(tuple(built))


def coarser_cells(cells: Int32) -> tuple[Int32, Int32]:
    """The cells of the next level, and each cell's row among them."""
    return _coarsen(cells.ravel())


def centroid_offsets(finer: Float32, level: VoxelLevel) -> Float32:
    """[F, 3] to each point or voxel of the level below, from the centroid of its voxel at this level."""
    return _offsets(
        np.ascontiguousarray(finer, np.float32).ravel(), level.centroids.ravel(), level.from_finer
    )


def split_levels(rows: Int32, sizes: Int32) -> list[Int32]:
    """Undo the concatenation of one array a level."""
    return [rows[start:stop] for start, stop in pairwise([0, *np.cumsum(sizes)])]


# The kernels take flat arrays and unsigned indices: a known stride and no test for negative indices let
# Numba vectorise them. Totals are the sums of x, y and z and the count, for one voxel after another.


@njit(cache=True, nogil=True, error_model="numpy")
def _cell_columns(xyz: Float32, size: float) -> tuple[Int32, int]:
    """[3, N], and the largest magnitude among them. A cell out of reach becomes CELL_LIMIT."""
    count, reach = len(xyz) // 3, 0
    columns = np.empty((3, count), np.int32)
    for axis in range(3):
        column = columns[axis]
        for point in range(count):
            cell = np.floor(xyz[uint64(3 * point + axis)] / size)
            column[point] = whole = np.int32(cell if abs(cell) < CELL_LIMIT else CELL_LIMIT)
            reach = max(reach, abs(int(whole)))
    return columns, reach


@njit(cache=True, nogil=True)
def _group(ascending: Int64, rows: Int32) -> tuple[Int64, Int32]:
    distinct, groups = np.empty_like(ascending), np.empty_like(rows)
    group, previous = -1, -1
    for place, key in enumerate(ascending):
        group += key != previous
        distinct[uint64(group)] = previous = key
        groups[uint64(rows[place])] = group
    return distinct[: group + 1], groups


@njit(cache=True, nogil=True)
def _point_totals(xyz: Float32, point_to_voxel: Int32, voxels: int) -> Float64:
    totals = np.zeros(4 * voxels)
    for point, voxel in enumerate(point_to_voxel):
        for axis in range(3):
            totals[uint64(4 * voxel + axis)] += xyz[uint64(3 * point + axis)]
        totals[uint64(4 * voxel + 3)] += 1
    return totals


@njit(cache=True, nogil=True)
def _merge_totals(totals: Float64, parents: Int32) -> Float64:
    """In place, since no parent's row is past its child's."""
    x = y = z = count = 0.0
    previous = -1
    for voxel, parent in enumerate(parents):
        kept, previous = np.float64(parent == previous), parent  # a factor, as a branch would be mispredicted
        x, y = x * kept + totals[uint64(4 * voxel)], y * kept + totals[uint64(4 * voxel + 1)]
        z, count = z * kept + totals[uint64(4 * voxel + 2)], count * kept + totals[uint64(4 * voxel + 3)]
        for column, total in enumerate((x, y, z, count)):
            totals[uint64(4 * parent + column)] = total
    return totals[: 4 * (previous + 1)]


@njit(cache=True, nogil=True, error_model="numpy")
def _means(totals: Float64) -> tuple[Float32, Int32]:
    """Centroids and counts."""
    voxels = len(totals) // 4
    means, counts = np.empty(3 * voxels, np.float32), np.empty(voxels, np.int32)
    for voxel in range(voxels):
        counts[voxel] = count = totals[uint64(4 * voxel + 3)]
        for axis in range(3):
            means[uint64(3 * voxel + axis)] = totals[uint64(4 * voxel + axis)] / count
    return means.reshape(-1, 3), counts


@njit(cache=True, nogil=True)
def _coarsen(cells: Int32) -> tuple[Int32, Int32]:
    coarse, parents = np.empty_like(cells), np.empty(len(cells) // 3, np.int32)
    parent, last_x, last_y, last_z = -1, CELL_LIMIT, 0, 0
    for voxel in range(len(parents)):
        x, y, z = (
            cells[uint64(3 * voxel)] >> 1,
            cells[uint64(3 * voxel + 1)] >> 1,
            cells[uint64(3 * voxel + 2)] >> 1,
        )
        parent += (x ^ last_x) | (y ^ last_y) | (z ^ last_z) != 0
        coarse[uint64(3 * parent)] = last_x = x
        coarse[uint64(3 * parent + 1)] = last_y = y
        coarse[uint64(3 * parent + 2)] = last_z = z
        parents[voxel] = parent
    return coarse[: 3 * (parent + 1)].reshape(-1, 3), parents


@njit(cache=True, nogil=True)
def _offsets(finer: Float32, centroids: Float32, from_finer: Int32) -> Float32:
    offsets = np.empty_like(finer)
    for row, voxel in enumerate(from_finer):
        for axis in range(3):
            offsets[uint64(3 * row + axis)] = (
                finer[uint64(3 * row + axis)] - centroids[uint64(3 * voxel + axis)]
            )
    return offsets.reshape(-1, 3)
