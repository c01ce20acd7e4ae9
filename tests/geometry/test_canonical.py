import numpy as np
from hypothesis import given

from preprocess.geometry.canonical import canonical_order, usable_points
from tests.geometry.clouds import clouds


@given(clouds())
def test_the_order_is_that_of_python_tuples(xyz):
    points = np.column_stack([xyz, np.arange(len(xyz), dtype=np.float32) % 3])
    usable = usable_points(points)
    order = canonical_order(points, usable)
    assert sorted(order) == list(range(len(points)))
    assert points[order[: usable.sum()]].tolist() == sorted(points[usable].tolist())


def test_rows_that_are_nearly_in_order_are_still_sorted():
    points = np.float32([[0, 1, 1, 0], [1, 1, 1, 2], [1, 1, 1, 1], [2, 0, 0, 0]])
    assert canonical_order(points, np.ones(4, bool)).tolist() == [0, 2, 1, 3]
    points[1, 3] = 1
    assert canonical_order(points, np.ones(4, bool)).tolist() == [0, 1, 2, 3]
    assert canonical_order(points, np.arange(4) > 0).tolist() == [1, 2, 3, 0]


def test_nan_infinite_and_zero_points_go_last():
    points = np.float32([[np.nan, 1, 1, 0], [2, 0, 0, 0], [0, -0.0, 0, 1], [1, 1, 1, np.inf], [0, 0, 1, 0]])
    assert canonical_order(points, usable_points(points)).tolist() == [4, 1, 0, 2, 3]
