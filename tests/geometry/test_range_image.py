import numpy as np
import pytest
from hypothesis import given

from preprocess.geometry.range_image import render_range_image
from tests.geometry.clouds import clouds


def test_a_case_worked_on_paper():
    # Rows span 10 degrees from +20 down; columns span 90 degrees from straight behind, through the left.
    xyz = np.float32([[10, 1, 1], [5, 0.5, 0.5], [-1, 1, -0.1], [1, -1, -9], [-1, -1, 9]])
    image = render_range_image(xyz, height=4, width=4, up=20, down=-20)
    assert np.column_stack(np.divmod(image.point_to_cell, 4)).tolist() == [
        [1, 1],
        [1, 1],
        [2, 0],
        [3, 2],
        [0, 3],
    ]
    assert image.cell_to_point[1, 1] == 1


@given(clouds())
def test_a_cell_holds_its_nearest_point(xyz):
    image = render_range_image(xyz, 8, 16, 30, -30)
    distances = np.square(xyz.astype(np.float64)).sum(axis=1)
    for cell, point in enumerate(image.cell_to_point.ravel()):
        members = np.flatnonzero(image.point_to_cell == cell)
        assert point == (members[distances[members].argmin()] if len(members) else -1)


@pytest.mark.parametrize("shape", [(64, 2048, 3, -25), (2048, 16384, 90, -90), (7, 16, 0.01, 0)])
def test_points_at_the_edges_of_cells_follow_the_formula(shape):
    height, width, up, down = shape
    random, count, top, bottom = np.random.default_rng(0), 100_000, np.radians(up), np.radians(down)
    nudges = random.normal(size=(2, count)) * 10 ** random.uniform(-8, -1, (2, count))
    azimuth = random.integers(width, size=count) * 2 * np.pi / width + nudges[0]
    elevation = bottom + random.integers(height + 1, size=count) * (top - bottom) / height + nudges[1]
    rays = np.column_stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)[:, None]
    on_axes = np.stack(np.meshgrid(*[[-1, -0.0, 0.0, 1]] * 3), axis=-1).reshape(-1, 3)
    xyz = np.vstack([rays * 10 ** random.uniform(-30, 30, (count, 1)), on_axes]).astype(np.float32)
    x, y, z = np.ascontiguousarray(xyz.T, np.float64)
    rows = np.floor(height * (top - np.arctan2(z, np.sqrt(x**2 + y**2))) / (top - bottom)).clip(0, height - 1)
    columns = np.floor(width / 2 * (1 - np.arctan2(y, x) / np.pi)).clip(0, width - 1)
    np.testing.assert_array_equal(render_range_image(xyz, *shape).point_to_cell, rows * width + columns)


def test_a_point_that_is_not_finite_stays_inside_the_image_and_wins_no_cell():
    xyz = np.float32([[np.nan, 1, 1], [1, 1, np.nan], [np.inf, np.inf, 0], [1, 0, -np.inf], [1, 2, 0]])
    image = render_range_image(xyz, 7, 17, 30, -30)
    assert 0 <= image.point_to_cell.min() <= image.point_to_cell.max() < 7 * 17
    assert set(image.cell_to_point.ravel()) == {-1, 4}
