import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from preprocess.geometry.nearest import nearest_in, nearest_neighbours, sorted_by_distance
from preprocess.geometry.voxels import voxelize

CLOUDS = {
    "uniform": lambda rng: rng.random((700, 3)),
    "grid": lambda rng: rng.permutation(np.indices((9, 9, 9)).reshape(3, -1).T),
    "inexact grid": lambda rng: np.indices((25, 25, 1)).reshape(3, -1).T * 0.05 + 1000,
    "line": lambda rng: np.arange(500)[:, None] * [0, 0, 1],
    "duplicates": lambda rng: rng.integers(0, 2, (700, 3)),
    "one place": lambda rng: np.full((200, 3), 0.1),
    "pile among others": lambda rng: rng.normal(size=(700, 3)) * rng.integers(0, 2, (700, 1)),
    "outlier": lambda rng: np.vstack([rng.random((500, 3)), [3e38, -3e38, 0]]),
    "every scale": lambda rng: rng.normal(size=(700, 3)) * 10 ** rng.uniform(-44, 37, (700, 1)),
}


def brute_force(points, k):
    squared = ((points[:, None].astype(np.float64) - points) ** 2).sum(axis=2)
    np.fill_diagonal(squared, np.inf)
    others = np.argsort(squared, axis=1, kind="stable")[:, :-1][:, :k]
    return np.pad(others, [(0, 0), (0, k - others.shape[1])], constant_values=-1)


def assert_matches_brute_force(points, k):
    points = points.astype(np.float32)
    neighbours = nearest_neighbours(points, k)
    assert neighbours.dtype == np.int32
    assert np.array_equal(neighbours, brute_force(points, k))


def test_neighbours_worked_by_hand():
    points = np.float32([[0, 0, 0], [2, 0, 0], [1, 0, 0]])
    assert nearest_neighbours(points, 3).tolist() == [[2, 1, -1], [2, 0, -1], [0, 1, -1]]


@pytest.mark.parametrize("k", [0, 1, 16])
@pytest.mark.parametrize("size", [0, 1, 2, 16, 17])
def test_smallest_clouds(size, k):
    assert_matches_brute_force(np.random.default_rng(0).random((size, 3)), k)


@pytest.mark.parametrize("k", [1, 16, 100])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_awkward_clouds(cloud, k):
    assert_matches_brute_force(CLOUDS[cloud](np.random.default_rng(0)), k)


@given(
    seed=st.integers(0, 2**32),
    size=st.integers(1, 400),
    sides=st.tuples(*[st.sampled_from([1, 4, 20, 10**6])] * 3),
    edge=st.sampled_from([1, 0.05]),
    k=st.integers(1, 80),
)
def test_any_lattice_cloud(seed, size, sides, edge, k):
    assert_matches_brute_force(np.random.default_rng(seed).integers(0, sides, (size, 3)) * edge, k)


def test_real_scan_has_the_distances_that_scipy_finds(kitti_root):
    scan = np.fromfile(kitti_root / "dataset/sequences/00/velodyne/000000.bin", np.float32).reshape(-1, 4)
    points = voxelize(scan[:, :3], 0.05, 1).levels[0].centroids
    offsets = points[nearest_neighbours(points, 16)].astype(np.float64) - points[:, None]
    expected, _ = cKDTree(points).query(points, 17)
    np.testing.assert_allclose(np.linalg.norm(offsets, axis=2), expected[:, 1:], rtol=1e-14)


def test_a_strided_read_only_view_is_accepted():
    points = np.random.default_rng(0).random((100, 4), np.float32)[::-1, :3]
    points.flags.writeable = False
    assert np.array_equal(nearest_neighbours(points, 4), brute_force(points, 4))


@pytest.mark.parametrize(
    ("points", "k"),
    [
        (np.zeros((4, 2), np.float32), 1),
        (np.zeros((4, 3), np.float64), 1),
        (np.full((4, 3), np.nan, np.float32), 1),
        (np.full((4, 3), np.inf, np.float32), 1),
        (np.zeros((4, 3), np.float32), -1),
    ],
)
def test_bad_arguments_are_refused(points, k):
    with pytest.raises(ValueError, match=r"(points|k) must"):
        nearest_neighbours(points, k)


@pytest.mark.parametrize("k", [0, 1, 12, 100])
@pytest.mark.parametrize("size", [0, 1, 13, None])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_queries_from_another_cloud(cloud, size, k):
    random = np.random.default_rng(0)
    points = CLOUDS[cloud](random).astype(np.float32)
    queries = np.vstack([points[::9], random.integers(-4, 20, (40, 3)) / 2]).astype(np.float32)
    squared = ((queries[:, None].astype(np.float64) - points[:size]) ** 2).sum(axis=2)
    nearest = np.argsort(squared, axis=1, kind="stable")[:, :k]
    expected = np.pad(nearest, [(0, 0), (0, k - nearest.shape[1])], constant_values=-1)
    assert np.array_equal(nearest_in(points[:size], queries, k), expected)


@pytest.mark.parametrize("size", [5, None])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_shuffled_neighbours_are_put_back_in_order(cloud, size):
    random = np.random.default_rng(0)
    points = CLOUDS[cloud](random).astype(np.float32)[:size]
    rows = random.permutation(len(points))[:50]
    expected = brute_force(points, 8)[rows].astype(np.int32)
    assert np.array_equal(sorted_by_distance(points, rows, random.permuted(expected, axis=1)), expected)
