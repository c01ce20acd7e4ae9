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


def test_nan_infinite_and_zero_points_go_last():
    points = np.float32([[np.nan, 1, 1, 0], [2, 0, 0, 0], [0, -0.0, 0, 1], [1, 1, 1, np.inf], [0, 0, 1, 0]])
    assert canonical_order(points, usable_points(points)).tolist() == [4, 1, 0, 2, 3]
