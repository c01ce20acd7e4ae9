from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from preprocess.geometry.farthest import farthest_points
from preprocess.geometry.pyramid import Pyramid, PyramidShape, build_pyramid
from tests.geometry.clouds import clouds

SHAPES = [PyramidShape((1, 2, 2, 2), 12, 0, False), PyramidShape((4, 1, 2), 5, 24, True)]


def assert_nearest(table, points, queries):
    squared = ((queries[:, None].astype(np.float64) - points) ** 2).sum(axis=2)
    expected = np.sort(squared, axis=1)[:, : table.shape[1]]
    assert np.array_equal(np.take_along_axis(squared, table, axis=1)[:, : len(points)], expected)
    assert (table[:, len(points) :] == table[:, :1]).all()


@given(xyz=clouds(), shape=st.sampled_from(SHAPES))
def test_levels_hold_the_farthest_points_and_their_nearest(xyz, shape):
    pyramid = build_pyramid(xyz, shape)
    assert_nearest(pyramid.local, xyz, xyz)
    for level, ratio in zip(pyramid.levels, shape.ratios, strict=True):
        assert set(level.sampled) == set(farthest_points(xyz, max(len(xyz) // ratio, 1)))
        assert_nearest(level.groups, xyz, xyz[level.sampled])
        assert_nearest(level.interpolation, xyz[level.sampled], xyz)
        xyz = xyz[level.sampled]


@given(xyz=clouds(), shape=st.sampled_from(SHAPES))
def test_rows_give_the_pyramid_back(xyz, shape):
    pyramid = build_pyramid(xyz, shape)
    rows = pyramid.to_rows()
    assert rows.dtype == np.int32
    np.testing.assert_equal(astuple(Pyramid.from_rows(rows, len(xyz), shape)), astuple(pyramid))
    with pytest.raises(ValueError, match="indices"):
        Pyramid.from_rows(rows, len(xyz) + 1, shape)


def test_an_empty_cloud_is_refused():
    with pytest.raises(ValueError, match="at least one point"):
        build_pyramid(np.empty((0, 3), np.float32), SHAPES[0])
