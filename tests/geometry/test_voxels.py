from itertools import product

import numpy as np
import pytest
from hypothesis import given

from preprocess.errors import InputError
from preprocess.geometry.adjacency import adjacency_tables
from preprocess.geometry.voxels import CELL_LIMIT, centroid_offsets, voxelize
from tests.geometry.clouds import clouds


@given(clouds())
def test_every_level_groups_the_points_as_numpy_does(xyz):
    rows, finer = np.arange(len(xyz)), xyz
    for number, level in enumerate(voxelize(xyz, 0.25, 4).levels):
        rows = level.from_finer[rows]
        cells = np.floor(xyz.astype(np.float64) / (0.25 * 2**number))
        np.testing.assert_array_equal(level.cells[rows], cells)
        assert len(level.cells) == len(np.unique(cells, axis=0))
        np.testing.assert_array_equal(level.counts, np.bincount(rows))
        means = [xyz[rows == voxel].mean(axis=0, dtype=np.float64) for voxel in range(len(level.cells))]
        np.testing.assert_allclose(level.centroids, means, atol=1e-5)
        np.testing.assert_array_equal(
            centroid_offsets(finer, level), finer - level.centroids[level.from_finer]
        )
        finer = level.centroids


@given(clouds())
def test_adjacency_equals_a_dictionary_lookup(xyz):
    voxels = voxelize(xyz, 0.5, 3)
    for level, table in zip(voxels.levels, adjacency_tables(voxels), strict=True):
        row_of = {tuple(cell): row for row, cell in enumerate(level.cells.tolist())}
        steps = list(product((-1, 0, 1), repeat=3))
        expected = [[row_of.get((x + a, y + b, z + c), -1) for a, b, c in steps] for x, y, z in row_of]
        np.testing.assert_array_equal(table, expected)


def test_the_farthest_cells_leave_the_order_of_the_others_alone():
    near = np.random.default_rng(0).integers(-4, 4, (200, 3)).astype(np.float32)
    far = np.float32([[1 - CELL_LIMIT] * 3, [CELL_LIMIT - 1] * 3])
    alone, together = voxelize(near, 1, 1), voxelize(np.vstack([near, far]), 1, 1)
    np.testing.assert_array_equal(together.levels[0].cells, [far[0], *alone.levels[0].cells, far[1]])
    (table,), (expected,) = adjacency_tables(together), adjacency_tables(alone)
    np.testing.assert_array_equal(table[1:-1], expected + (expected >= 0))


def test_an_empty_cloud_has_empty_levels():
    tables = adjacency_tables(voxelize(np.empty((0, 3), np.float32), 1, 2))
    assert [table.shape for table in tables] == [(0, 27)] * 2


@pytest.mark.parametrize("x", [1e9, -np.inf, np.nan])
def test_a_point_out_of_reach_is_refused(x):
    with pytest.raises(InputError, match=r"voxelize\.size"):
        voxelize(np.float32([[1, 1, 1], [x, 0, 0]]), 0.05, 2)
