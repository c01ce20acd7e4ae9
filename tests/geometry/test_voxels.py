from itertools import product

import numpy as np
import pytest
from hypothesis import given

from preprocess.errors import InputError
from preprocess.geometry.adjacency import adjacency_tables
from preprocess.geometry.voxels import voxelize
from tests.geometry.clouds import clouds


@given(clouds())
def test_every_level_groups_the_points_as_numpy_does(xyz):
    rows = np.arange(len(xyz))
    for number, level in enumerate(voxelize(xyz, 0.25, 4).levels):
        rows = level.from_finer[rows]
        cells = np.floor(xyz.astype(np.float64) / (0.25 * 2**number))
        np.testing.assert_array_equal(level.cells[rows], cells)
        assert len(level.cells) == len(np.unique(cells, axis=0))
        np.testing.assert_array_equal(level.counts, np.bincount(rows))
        means = [xyz[rows == voxel].mean(axis=0, dtype=np.float64) for voxel in range(len(level.cells))]
        np.testing.assert_allclose(level.centroids, means, atol=1e-5)


@given(clouds())
def test_adjacency_equals_a_dictionary_lookup(xyz):
    voxels = voxelize(xyz, 0.5, 3)
    for level, table in zip(voxels.levels, adjacency_tables(voxels), strict=True):
        row_of = {tuple(cell): row for row, cell in enumerate(level.cells.tolist())}
        steps = list(product((-1, 0, 1), repeat=3))
        expected = [[row_of.get((x + a, y + b, z + c), -1) for a, b, c in steps] for x, y, z in row_of]
        np.testing.assert_array_equal(table, expected)


def test_a_point_out_of_reach_is_refused():
    with pytest.raises(InputError, match=r"voxelize\.size"):
        voxelize(np.float32([[1, 1, 1], [1e9, 0, 0]]), 0.05, 2)
