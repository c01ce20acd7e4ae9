import itertools

import numpy as np
import pytest

from preprocess.geometry.curves import (
    curve_order,
    hilbert_keys,
    serpentine_keys,
    z_order_cells,
    z_order_keys,
)

CURVES = ["z", "hilbert", "serpentine"]
LARGEST_CELL = 2**21 - 1


def full_grid(*extents):
    return np.indices(extents).reshape(3, -1).T


def random_cells():
    cells = np.random.default_rng(0).integers(0, LARGEST_CELL, (300, 3))
    return np.vstack([cells, full_grid(2, 2, 2) * LARGEST_CELL])


def assert_walks_through_faces(cells, keys):
    assert np.array_equal(np.sort(keys), np.arange(len(cells)))
    assert (np.abs(np.diff(cells[np.argsort(keys)], axis=0)).sum(axis=1) == 1).all()


def test_z_order_interleaves_bits_with_x_highest():
    cells = random_cells()
    expected = sum(
        (cells[:, axis] >> bit & 1) << (3 * bit + 2 - axis) for bit in range(21) for axis in range(3)
    )
    assert np.array_equal(z_order_keys(cells), expected)
    assert np.array_equal(z_order_keys(cells >> 1), expected >> 3)


def test_z_order_cells_inverts_the_keys():
    cells = random_cells()
    decoded = z_order_cells(z_order_keys(cells))
    assert decoded.dtype == np.int32
    assert np.array_equal(decoded, cells)


@pytest.mark.parametrize("side", [1, 2, 4, 8, 32])
def test_hilbert_walks_a_full_cube_through_faces(side):
    cells = full_grid(side, side, side)
    assert_walks_through_faces(cells, hilbert_keys(cells))


def test_hilbert_walks_through_faces_in_the_farthest_corner():
    cells = LARGEST_CELL - full_grid(8, 8, 8)
    keys = hilbert_keys(cells)
    assert_walks_through_faces(cells, keys - keys.min())


def test_serpentine_walks_any_full_box_through_faces():
    for extents in [*itertools.product(range(1, 6), repeat=3), (8, 8, 8)]:
        cells = full_grid(*extents)
        assert_walks_through_faces(cells, serpentine_keys(cells))


def test_serpentine_path_through_the_smallest_cube():
    cells = full_grid(2, 2, 2)
    path = ["".join(map(str, cell)) for cell in cells[curve_order(cells, "serpentine")]]
    assert path == ["000", "100", "110", "010", "011", "111", "101", "001"]


@pytest.mark.parametrize("curve", CURVES)
def test_order_ignores_a_shift(curve):
    cells = np.random.default_rng(1).integers(0, 200, (500, 3))
    order = curve_order(cells, curve)
    assert order.dtype == np.int32
    assert np.array_equal(curve_order(cells - [7, 10**9, -3], curve), order)
    assert np.array_equal(curve_order((cells - 100).astype(np.int8), curve), order)


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("size", [0, 1, 50])
def test_equal_cells_keep_their_order(curve, size):
    assert np.array_equal(curve_order(np.full((size, 3), -4), curve), np.arange(size))


@pytest.mark.parametrize("keys_of", [z_order_keys, hilbert_keys, serpentine_keys])
@pytest.mark.parametrize("cells", [[[0, -1, 0]], [[0, 0, 2**21]], [[0.5, 0, 0]], [[0, 0]]])
def test_cells_without_a_key_are_refused(keys_of, cells):
    with pytest.raises(ValueError, match="cells must"):
        keys_of(np.array(cells))
