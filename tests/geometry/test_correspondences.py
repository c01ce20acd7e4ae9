import numpy as np
from hypothesis import given

from preprocess.formats.kitti_calibration import parse_camera
from preprocess.geometry.correspondences import Links, match_regions, windows
from preprocess.geometry.projection import project
from tests.geometry.clouds import clouds
from tests.tiny import IMAGE_SIZE, P2, TR, calibration_text

CAMERA = parse_camera(calibration_text(P2=P2, Tr=TR).encode(), "calib.txt", IMAGE_SIZE)


@given(clouds())
def test_projection_equals_the_matrix_product(xyz):
    uw, vw, w = P2 @ np.vstack([TR, [0, 0, 0, 1]]) @ np.vstack([xyz.T, np.ones(len(xyz))])
    pixels = np.column_stack([uw / w, vw / w])
    inside = (w > 0) & ((pixels >= 0) & (pixels < IMAGE_SIZE)).all(axis=1)
    projection = project(xyz, CAMERA)
    np.testing.assert_array_equal(projection.points, np.flatnonzero(inside))
    np.testing.assert_allclose(projection.pixels, pixels[inside], atol=1e-3)


def test_a_point_behind_the_camera_reads_no_pixel():
    # Dividing by its negative depth would put the second point in the middle of the image too.
    assert project(np.float32([[10, 0, 0], [-10, 0, 0]]), CAMERA).points.tolist() == [0]


def test_regions_and_voxels_take_the_nearest_visible_link():
    links = Links(
        point=np.arange(5),
        voxel=np.array([9, 7, 7, 3, 4]),
        range_cell=np.full(5, -1),
        pixels=np.float32([[1, 1], [2, 2], [9, 1], [3, 3], [9, 5]]),
        visible=np.array([False, True, True, True, True]),
    )
    match = match_regions(links.voxel, links, (10, 6), stride=4)
    assert match.grid == (2, 3)
    assert dict(zip(match.items.tolist(), match.regions.tolist(), strict=True)) == {7: 0, 3: 0, 4: 5}
    assert match.items[match.central].tolist() == [7, 4]
    assert not len(match_regions(links.range_cell, links, (10, 6), stride=4).items)


def test_windows_stop_or_wrap_at_the_edge():
    assert windows(np.array([0]), (2, 4), wrap=False).tolist() == [[-1, -1, -1, -1, 0, 1, -1, 4, 5]]
    assert windows(np.array([0]), (2, 4), wrap=True).tolist() == [[-1, -1, -1, 3, 0, 1, 7, 4, 5]]
