import numpy as np
import open3d
import pytest
from hypothesis import given
from hypothesis import strategies as st

from preprocess.geometry.farthest import farthest_points
from tests.geometry.clouds import clouds


def plain_loop(xyz, count):
    order = np.lexsort(xyz.T[::-1])
    points, squared, taken = xyz[order].astype(np.float64), np.full(len(xyz), np.inf), []
    for _ in range(count):
        taken.append(squared.argmax())
        squared = np.minimum(squared, ((points - points[taken[-1]]) ** 2).sum(axis=1))
        squared[taken[-1]] = -1
    return order[taken]


@given(xyz=clouds(), share=st.sampled_from([0, 0.25, 1]))
def test_matches_a_plain_loop(xyz, share):
    count = int(share * len(xyz))
    taken = farthest_points(xyz, count)
    assert taken.dtype == np.int32
    assert np.array_equal(taken, plain_loop(xyz, count))


def test_copies_of_one_point_are_each_taken_once():
    assert farthest_points(np.ones((200, 3), np.float32), 200).tolist() == list(range(200))


def test_matches_open3d():
    xyz = np.random.default_rng(0).normal(size=(6000, 3)).astype(np.float32)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz.astype(np.float64)))
    expected = np.asarray(cloud.farthest_point_down_sample(1500, start_index=7).points)
    assert np.array_equal(xyz[np.sort(farthest_points(xyz, 1500, start=7))], expected)


@given(xyz=clouds())
def test_rows_decide_nothing(xyz):
    shuffled, count = np.random.default_rng(0).permutation(xyz), len(xyz) // 2
    assert np.array_equal(shuffled[farthest_points(shuffled, count)], xyz[farthest_points(xyz, count)])


@pytest.mark.parametrize(
    ("value", "count", "start"), [(np.nan, 1, None), (0, 5, None), (0, -1, None), (0, 1, 4), (0, 1, -1)]
)
def test_bad_arguments_are_refused(value, count, start):
    with pytest.raises(ValueError, match=r"(xyz|count|start) must"):
        farthest_points(np.full((4, 3), value, np.float32), count, start)
