"""The orders along rays and rings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from preprocess.geometry.polar import polar_order
from preprocess.geometry.voxels import CELL_LIMIT

# South and north of the sensor, near and far. One column holds two cells.
CELLS = np.int32([[0, 9, 0], [0, -10, 0], [0, 5, 3], [0, -6, 0], [0, 5, -2]])


def test_a_ray_runs_outwards_and_climbs_each_column():
    assert polar_order(CELLS, "ray").tolist() == [3, 1, 4, 2, 0]


def test_a_ring_runs_around_before_it_moves_outwards():
    assert polar_order(CELLS, "ring").tolist() == [3, 4, 2, 1, 0]


@pytest.mark.parametrize("name", ["ray", "ring"])
@given(
    arrays(np.int32, st.tuples(st.integers(0, 40), st.just(3)), elements=st.integers(-CELL_LIMIT, CELL_LIMIT))
)
def test_each_cell_comes_once(name, cells):
    assert sorted(polar_order(cells, name)) == list(range(len(cells)))


@pytest.mark.parametrize("name", ["ray", "ring"])
def test_most_steps_on_flat_ground_go_to_a_cell_nearby(name):
    cells = np.pad(np.mgrid[-30:30, -30:30].reshape(2, -1).T, [(0, 0), (0, 1)]).astype(np.int32)
    steps = np.abs(np.diff(cells[polar_order(cells, name)], axis=0)).max(axis=1)
    assert (steps <= 3).mean() > 0.95
