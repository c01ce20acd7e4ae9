"""Each voxel's 3x3x3 neighbours. Column (dx + 1) * 9 + (dy + 1) * 3 + (dz + 1) holds a row, or -1."""

import numba
import numpy as np
from numba import uint64

from preprocess.arrays import Array, Int32
from preprocess.geometry.voxels import Voxels, coarser_cells

TAPS = 27
CENTRE = 13
_ROOT_CELLS = 8  # halving ends at the cells around the origin


def adjacency_tables(voxels: Voxels) -> list[Int32]:
    """[V, 27] a level. A neighbour is a child of the parent's neighbour, so nothing is searched for."""
    cells = [level.cells for level in voxels.levels]
    parents = [level.from_finer for level in voxels.levels[1:]]
    while len(cells[-1]) > _ROOT_CELLS:
        coarser, rows = coarser_cells(cells[-1])
        cells.append(coarser)
        parents.append(rows)
    tables = [_compare_all(cells.pop())]
    while cells:
        tables.append(descend(cells.pop().ravel(), parents.pop(), tables[-1].ravel()))
    return tables[::-1][: len(voxels.levels)]


def _compare_all(cells: Int32) -> Int32:
    table = np.full((len(cells), TAPS), -1, np.int32)
    steps = cells - cells[:, None]
    voxels, others = np.nonzero((np.abs(steps) <= 1).all(axis=2))
    table[voxels, steps[voxels, others] @ [9, 3, 1] + CENTRE] = others
    return table


@numba.njit(cache=True, nogil=True)
def descend(cells: Int32, parents: Array, coarse_table: Int32) -> Int32:
    """A level's table, from that of the next coarser one.

    Flat arrays and unsigned indices, so that the loops over taps unroll into plain loads and stores.
    """
    # Eight octants a parent. The first eight answer for parent -1.
    children = np.full(8 * (len(coarse_table) // TAPS + 1), -1, np.int32)
    octants = np.empty(len(parents), np.uint8)
    for voxel in range(len(parents)):
        x, y, z = cells[uint64(3 * voxel)], cells[uint64(3 * voxel + 1)], cells[uint64(3 * voxel + 2)]
        octants[voxel] = (x & 1) * 4 + (y & 1) * 2 + (z & 1)
    for voxel in range(len(parents)):
        children[uint64(8 * parents[voxel] + 8 + octants[voxel])] = voxel
    table = np.empty(TAPS * len(parents), np.int32)
    for voxel in range(len(parents)):
        octant = np.int64(octants[voxel])
        x, y, z = octant >> 2, octant >> 1 & 1, octant & 1
        # Along an axis, a step either way flips the octant's bit, and only the outward one leaves the parent.
        for i, along_x in enumerate((9 * x - 9, 0, 9 * x)):
            for j, along_y in enumerate((3 * y - 3, 0, 3 * y)):
                for k, along_z in enumerate((z - 1, 0, z)):
                    parent = coarse_table[
                        uint64(TAPS * parents[voxel] + CENTRE + along_x + along_y + along_z)
                    ]
                    flipped = octant ^ (4 * (i != 1) + 2 * (j != 1) + (k != 1))
                    table[uint64(TAPS * voxel + 9 * i + 3 * j + k)] = children[
                        uint64(8 * parent + 8 + flipped)
                    ]
    return table.reshape(-1, TAPS)
