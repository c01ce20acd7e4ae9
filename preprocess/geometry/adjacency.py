"""Each voxel's 3x3x3 neighbours. Column (dx + 1) * 9 + (dy + 1) * 3 + (dz + 1) holds a row, or -1."""

import numba
import numpy as np

from preprocess.arrays import Int32, Int64
from preprocess.geometry.voxels import VoxelLevel, Voxels

TAPS = 27
CENTRE = 13
_STEPS = np.stack(np.unravel_index(np.arange(TAPS), (3, 3, 3)), axis=1) - 1


def adjacency_tables(voxels: Voxels) -> list[Int32]:
    """[V, 27] a level. A neighbour is a child of the parent's neighbour, so only the top level searches."""
    tables = [_search(voxels.levels[-1].cells)]
    for level, coarser in zip(voxels.levels[-2::-1], voxels.levels[:0:-1], strict=True):
        tables.append(_refine(level, coarser, tables[-1]))
    return tables[::-1]


def fold_table(table: Int32) -> Int32:
    """The half [V, 13] that implies the rest, as steps from the voxel's own row; 0 is no neighbour."""
    return _fold(table)


def unfold_table(steps: Int32) -> Int32:
    return _unfold(np.ascontiguousarray(steps))


def _search(cells: Int32) -> Int32:
    shifted = cells.astype(np.int64) - cells.min(axis=0, initial=0) + 1
    _, depth, height = shifted.max(axis=0, initial=0) + 2
    strides = np.array([depth * height, height, 1])
    keys = shifted @ strides
    order = np.argsort(keys)
    return _merge(keys[order], order, _STEPS @ strides)


def _refine(level: VoxelLevel, coarser: VoxelLevel, coarse_table: Int32) -> Int32:
    corners = np.stack(np.unravel_index(np.arange(8), (2, 2, 2)), axis=1)
    reached = corners[:, None] + _STEPS
    parent_taps, octants = ((reached >> 1) + 1) @ [9, 3, 1], (reached & 1) @ [4, 2, 1]
    return _descend(level.cells, coarser.from_finer, coarse_table, parent_taps, octants)


@numba.njit(cache=True, nogil=True)
def _merge(keys: Int64, rows: Int64, steps: Int64) -> Int32:
    table = np.full((len(keys), TAPS), -1, np.int32)
    for tap in range(TAPS):
        other = 0
        for place in range(len(keys)):
            wanted = keys[place] + steps[tap]
            while other < len(keys) - 1 and keys[other] < wanted:
                other += 1
            if keys[other] == wanted:
                table[rows[place], tap] = rows[other]
    return table


@numba.njit(cache=True, nogil=True)
def _descend(cells: Int32, parents: Int32, coarse_table: Int32, parent_taps: Int64, octants: Int64) -> Int32:
    # The extra last row answers for parent -1.
    children = np.full((len(coarse_table) + 1, 8), -1, np.int32)
    corners = np.empty(len(cells), np.int32)
    for voxel in range(len(cells)):
        corners[voxel] = (cells[voxel, 0] & 1) * 4 + (cells[voxel, 1] & 1) * 2 + (cells[voxel, 2] & 1)
        children[parents[voxel], corners[voxel]] = voxel
    table = np.empty((len(cells), TAPS), np.int32)
    for voxel in range(len(cells)):
        corner, parent = corners[voxel], parents[voxel]
        for tap in range(TAPS):
            table[voxel, tap] = children[coarse_table[parent, parent_taps[corner, tap]], octants[corner, tap]]
    return table


@numba.njit(cache=True, nogil=True)
def _fold(table: Int32) -> Int32:
    steps = np.empty((len(table), CENTRE), np.int32)
    for voxel in range(len(table)):
        for tap in range(CENTRE):
            other = table[voxel, CENTRE + 1 + tap]
            steps[voxel, tap] = other - voxel if other >= 0 else 0
    return steps


@numba.njit(cache=True, nogil=True)
def _unfold(steps: Int32) -> Int32:
    table = np.full((len(steps), TAPS), -1, np.int32)
    for voxel in range(len(steps)):
        table[voxel, CENTRE] = voxel
        for tap in range(CENTRE):
            if steps[voxel, tap] != 0:
                other = voxel + steps[voxel, tap]
                table[voxel, CENTRE + 1 + tap] = other
                table[other, CENTRE - 1 - tap] = voxel
    return table
