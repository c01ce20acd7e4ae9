import numpy as np
import pytest

from preprocess.geometry.terrain import floor_rows, ground_levels


def levels_of(floors, edge=2.0, widest=128):
    columns = np.argwhere(np.ones(floors.shape)).astype(np.int32) - 70
    return ground_levels(columns, floors.ravel().astype(np.float32), edge, widest).reshape(*floors.shape, 3)


@pytest.fixture
def hill():
    """300 m wide, 20 m high, and at most 15 degrees steep."""
    x, y = np.mgrid[-150:150:2, -150:150:2]
    return 20 * np.exp(-(x**2 + y**2) / 5000)


def test_the_terrain_follows_a_hill(hill):
    np.testing.assert_allclose(levels_of(hill)[..., 2], hill, atol=1e-4)


def test_a_flat_roof_of_100_m_stands_above_the_terrain():
    floors = np.zeros((150, 150))
    floors[50:100, 50:100] = 6
    levels = levels_of(floors)
    np.testing.assert_array_equal(levels[..., 0], floors)
    np.testing.assert_allclose(levels[..., 2], 0, atol=1e-5)
    assert levels_of(floors, widest=60)[75, 75, 2] == 6


def test_a_pit_does_not_raise_the_ground_around_it():
    floors = np.zeros((150, 150))
    floors[70:80, 70:80] = -4
    np.testing.assert_array_equal(levels_of(floors)[..., 2], floors)


def test_a_lone_low_floor_and_a_missing_one_take_their_neighbours():
    floors = np.full((20, 20), 3.0)
    floors[5, 5], floors[12, 12] = -9, np.nan
    np.testing.assert_array_equal(levels_of(floors), 3)
    assert np.isnan(levels_of(np.full((1, 1), np.nan))).all()


@pytest.mark.parametrize("seed", range(5))
def test_floors_are_the_lowest_points_with_enough_others_above(seed):
    random = np.random.default_rng(seed)
    columns = random.permutation(np.arange(40).repeat(random.integers(1, 120, 40))).astype(np.int32)
    z = (random.standard_normal(len(columns)) ** 3).astype(np.float32)
    for column, row in enumerate(floor_rows(z, columns, 0.25)):
        own = z[columns == column]
        supported = [low for low in own if ((own >= low) & (own <= low + 0.25)).sum() >= 2 + len(own) // 40]
        assert z[row] == min(supported) if supported else row == -1
