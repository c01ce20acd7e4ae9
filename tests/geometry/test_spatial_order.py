from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from preprocess.geometry.spatial_order import literal_spatial_order, spatial_order
from preprocess.geometry.voxels import voxelize

RANKS = [1, 2]
ORDERS = [spatial_order, literal_spatial_order]

CLOUDS = {
    "grid": lambda rng: np.indices((11, 11, 11)).reshape(3, -1).T,
    "inexact grid": lambda rng: np.indices((35, 35, 1)).reshape(3, -1).T * 0.05 + 1000,
    "line": lambda rng: np.arange(1000)[:, None] * [1, 0, 0],
    "duplicates": lambda rng: rng.integers(0, 3, (1200, 3)),
    "one place": lambda rng: np.full((200, 3), 0.1),
    "sphere": lambda rng: (normal := rng.normal(size=(1000, 3))) / np.linalg.norm(normal, axis=1)[:, None],
    "far clusters": lambda rng: rng.normal(size=(1000, 3)) + rng.integers(0, 2, (1000, 1)) * 1e5,
    "every scale": lambda rng: rng.normal(size=(1000, 3)) * 10 ** rng.uniform(-44, 37, (1000, 1)),
}
COUNTS = {
    "equal": lambda rng, size: np.ones(size),
    "varied": lambda rng, size: rng.integers(1, 30, size),
    "heavy": lambda rng, size: np.where(rng.random(size) < 0.02, 2**31 - 1, 1),
    "heavy start": lambda rng, size: np.where(np.arange(size) == size // 2, 2**31 - 1, 1),
}


def assert_matches_the_literal_loop(centroids, counts, start, rank):
    centroids, counts = centroids.astype(np.float32), counts.astype(np.int32)
    order = spatial_order(centroids, counts, start, rank=rank)
    assert order.dtype == np.int32
    assert np.array_equal(order, literal_spatial_order(centroids, counts, start, rank=rank))
    assert np.array_equal(np.sort(order), np.arange(len(centroids)))


def on_a_line(*positions):
    return np.float32(positions)[:, None] * np.float32([1, 0, 0])


@pytest.mark.parametrize("order_of", ORDERS)
@pytest.mark.parametrize(
    ("counts", "rank", "expected"),
    [
        ([1, 1, 1, 1], 1, [0, 1, 3, 2]),
        ([9, 1, 1, 1], 1, [0, 1, 2, 3]),
        ([1, 1, 1, 1], 2, [0, 2, 3, 1]),
    ],
)
def test_orders_worked_by_hand(order_of, counts, rank, expected):
    assert order_of(on_a_line(0, 2, -3, 4), np.int32(counts), 0, rank=rank).tolist() == expected


@pytest.mark.parametrize("order_of", ORDERS)
@pytest.mark.parametrize(("rank", "expected"), [(1, [2, 0, 1, 3, 4]), (2, [2, 1, 3, 4, 0])])
def test_ties_go_to_the_lower_index(order_of, rank, expected):
    assert order_of(on_a_line(1, 1, 1, 1, 1), np.ones(5, np.int32), 2, rank=rank).tolist() == expected


@pytest.mark.parametrize("rank", RANKS)
def test_literal_loop_agrees_with_exact_arithmetic(rank):
    rng = np.random.default_rng(0)
    centroids, counts = rng.integers(0, 10**6, (40, 3)), rng.integers(1, 9, 40)
    order = [7]
    while unused := sorted(set(range(40)) - set(order)):
        mean = [
            Fraction(int(moment), int(counts[order].sum())) for moment in counts[order] @ centroids[order]
        ]
        squared = ((centroids[unused].astype(object) - mean) ** 2).sum(axis=1)
        order.append(unused[np.argsort(squared, kind="stable")[:rank][-1]])
    found = literal_spatial_order(centroids.astype(np.float32), counts.astype(np.int32), 7, rank=rank)
    assert found.tolist() == order


@pytest.mark.parametrize("rank", RANKS)
@pytest.mark.parametrize("size", [0, 1, 2, 3])
def test_smallest_clouds(size, rank):
    for start in range(max(size, 1)):
        assert_matches_the_literal_loop(np.eye(3)[:size], np.ones(size), start, rank)


@pytest.mark.parametrize("rank", RANKS)
@pytest.mark.parametrize("counts", COUNTS)
@pytest.mark.parametrize("cloud", CLOUDS)
def test_awkward_clouds(cloud, counts, rank):
    rng = np.random.default_rng(0)
    centroids = CLOUDS[cloud](rng)
    size = len(centroids)
    assert_matches_the_literal_loop(centroids, COUNTS[counts](rng, size), size // 2, rank)


@given(
    seed=st.integers(0, 2**32),
    size=st.integers(1, 600),
    sides=st.tuples(*[st.sampled_from([1, 4, 20, 10**6])] * 3),
    edge=st.sampled_from([1, 0.05]),
    heaviest=st.sampled_from([1, 10, 2**31 - 1]),
    rank=st.sampled_from(RANKS),
)
def test_any_lattice_cloud(seed, size, sides, edge, heaviest, rank):
    rng = np.random.default_rng(seed)
    centroids = rng.integers(0, sides, (size, 3)) * edge
    assert_matches_the_literal_loop(centroids, heaviest ** rng.random(size), rng.integers(size), rank)


@pytest.mark.parametrize("rank", RANKS)
def test_real_scan(kitti_root, rank):
    scan = np.fromfile(kitti_root / "dataset/sequences/00/velodyne/000000.bin", np.float32).reshape(-1, 4)
    level = voxelize(scan[:, :3], 0.8, 1).levels[0]
    assert_matches_the_literal_loop(level.centroids, level.counts, 1234, rank)


@pytest.mark.parametrize("size", [1, 100])
def test_input_is_left_alone(size):
    centroids = np.asfortranarray(np.random.default_rng(0).random((size, 3), np.float32))
    before = centroids.copy()
    spatial_order(centroids, np.ones(size, np.int32), size - 1, rank=1)
    assert np.array_equal(centroids, before)


@pytest.mark.parametrize("order_of", ORDERS)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("centroids", np.zeros((2, 2), np.float32)),
        ("centroids", np.zeros((2, 3), np.float64)),
        ("centroids", on_a_line(0, np.nan)),
        ("counts", np.int32([1])),
        ("counts", np.int32([1, 0])),
        ("start", -1),
        ("start", 2),
        ("rank", 3),
    ],
)
def test_bad_arguments_are_refused(order_of, name, value):
    arguments = {"centroids": on_a_line(0, 1), "counts": np.int32([1, 1]), "start": 0, "rank": 1}
    with pytest.raises(ValueError, match=f"{name} must"):
        order_of(**arguments | {name: value})
