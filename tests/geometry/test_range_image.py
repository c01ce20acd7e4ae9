import numpy as np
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
