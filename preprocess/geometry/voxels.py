"""Voxel levels of a cloud. Every level is in Z-order, so a voxel's children are consecutive rows."""

from dataclasses import dataclass
from itertools import pairwise

import numba
import numpy as np

from preprocess.arrays import Float32, Int32, Int64
from preprocess.errors import InputError
from preprocess.geometry.curves import z_order_cells, z_order_keys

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
    cells = np.floor(xyz.astype(np.float64) / size)
    if len(cells) and not np.abs(cells).max() < CELL_LIMIT:
        raise InputError(
            f"a point lies {np.abs(xyz).max():.3g} m from the origin, and voxels of {size} m reach "
            f"{CELL_LIMIT * size:.3g} m. Remove the point, centre the cloud or raise voxelize.size."
        )
    keys = z_order_keys(cells.astype(np.int32) + CELL_LIMIT)
    voxel_keys, point_to_voxel = _group(keys, np.argsort(keys))
    return build_levels(xyz, point_to_voxel, z_order_cells(voxel_keys) - CELL_LIMIT, levels)


def build_levels(xyz: Float32, point_to_voxel: Int32, cells: Int32, levels: int) -> Voxels:
    """All levels from the finest one's cells, given in Z-order."""
    totals = _point_totals(np.ascontiguousarray(xyz, np.float32), point_to_voxel, len(cells))
    built = [_level(cells, totals, point_to_voxel)]
    for _ in range(1, levels):
        cells, totals, from_finer = _coarsen(cells, totals)
        built.append(_level(cells, totals, from_finer))
    return Voxels(tuple(built))


def split_levels(rows: Int32, sizes: Int32) -> list[Int32]:
    """Undo the concatenation of one array a level."""
    return [rows[start:stop] for start, stop in pairwise([0, *np.cumsum(sizes)])]


def _level(cells: Int32, totals: np.ndarray, from_finer: Int32) -> VoxelLevel:
    return VoxelLevel(cells, _means(totals), totals[:, 3].astype(np.int32), from_finer)


@numba.njit(cache=True, nogil=True)
def _group(keys: Int64, ascending: Int64) -> tuple[Int64, Int32]:
    distinct = np.empty(len(keys), np.int64)
    groups = np.empty(len(keys), np.int32)
    count = 0
    for row in ascending:
        if count == 0 or keys[row] != distinct[count - 1]:
            distinct[count] = keys[row]
            count += 1
        groups[row] = count - 1
    return distinct[:count], groups


@numba.njit(cache=True, nogil=True)
def _point_totals(xyz: Float32, point_to_voxel: Int32, voxels: int) -> np.ndarray:
    """[V, 4]: sums of x, y and z, and the count."""
    totals = np.zeros((voxels, 4))
    for point, voxel in enumerate(point_to_voxel):
        for axis in range(3):
            totals[voxel, axis] += xyz[point, axis]
        totals[voxel, 3] += 1
    return totals


@numba.njit(cache=True, nogil=True)
def _means(totals: np.ndarray) -> Float32:
    means = np.empty((len(totals), 3), np.float32)
    for voxel in range(len(totals)):
        for axis in range(3):
            means[voxel, axis] = totals[voxel, axis] / totals[voxel, 3]
    return means


@numba.njit(cache=True, nogil=True)
def _coarsen(cells: Int32, totals: np.ndarray) -> tuple[Int32, np.ndarray, Int32]:
    coarse_cells = np.empty((len(cells), 3), np.int32)
    coarse_totals = np.zeros((len(cells), 4))
    parents = np.empty(len(cells), np.int32)
    last = -1
    for voxel in range(len(cells)):
        x, y, z = cells[voxel, 0] >> 1, cells[voxel, 1] >> 1, cells[voxel, 2] >> 1
        if last < 0 or x != coarse_cells[last, 0] or y != coarse_cells[last, 1] or z != coarse_cells[last, 2]:
            last += 1
            coarse_cells[last, 0], coarse_cells[last, 1], coarse_cells[last, 2] = x, y, z
        parents[voxel] = last
        for column in range(4):
            coarse_totals[last, column] += totals[voxel, column]
    return coarse_cells[: last + 1], coarse_totals[: last + 1], parents
