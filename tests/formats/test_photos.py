import cv2
import numpy as np
import pytest

from preprocess.errors import InputError
from preprocess.formats.photos import find_photos, make_photo, read_photo
from preprocess.geometry.projection import project
from preprocess.images import decode_image
from tests.datasets.writers.folder import INTRINSICS, write_calibration, write_cloud, write_image, yard


@pytest.mark.parametrize("distortion", [None, [-0.3, 0.1, 0.002, -0.003, 0], [0.2, 0, 0, 0]])
def test_points_land_where_opencv_puts_them(distortion):
    """Each pixel's colour is its place in the image as taken."""
    rgb = np.dstack([*np.meshgrid(range(256), range(192)), np.full((192, 256), 255)]).astype(np.uint8)
    intrinsics = np.array([[200.0, 0, 130], [0, 190, 95], [0, 0, 1]])
    turn, shift = np.array([0.1, -0.2, 0.3]), np.array([0.2, 0.1, 5])
    photo = make_photo(rgb, intrinsics, np.column_stack([cv2.Rodrigues(turn)[0], shift]), distortion)
    xyz = np.random.default_rng(0).uniform(-2, 2, (500, 3))
    seen = project(xyz, photo.camera)
    expected = cv2.projectPoints(xyz[seen.points], turn, shift, intrinsics, np.array(distortion or [0.0] * 4))
    columns, rows = seen.pixels.astype(int).T
    assert len(rows) > 400
    np.testing.assert_allclose(decode_image(photo.encoded)[rows, columns, :2], expected[0][:, 0], atol=2)


def test_photos_are_found_in_both_layouts(folder):
    assert len(find_photos(folder / "raw/dataset/sequences/00/velodyne/000000.bin")) == 1
    cloud, other = (write_cloud(folder / "val" / name, yard(0, 8)) for name in ("a.ply", "a.1.ply"))
    write_image(folder / "val/a.1.png")
    write_calibration(folder / "calibration.yaml")
    assert (len(find_photos(cloud)), len(find_photos(other))) == (0, 1)


def test_untidy_calibration(tmp_path):
    write_image(tmp_path / "a.png")
    text = (
        f"\ufeff# mine\r\n\r\nintrinsics:\t{INTRINSICS}\r\ncloud_to_camera: [1,0,0,1e-1,0,1,0,0,0,0,1,0]\r\n"
    )
    (tmp_path / "a.yaml").write_bytes(text.encode())
    assert read_photo(tmp_path / "a.png", tmp_path / "a.yaml").camera.cloud_to_camera[0, 3] == 0.1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"distorsion": [0.1] * 4}, "has the keys"),
        ({"distortion": [0.1]}, "write distortion"),
        ({"intrinsics": np.transpose(INTRINSICS).tolist()}, "write intrinsics"),
        ({"cloud_to_camera": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [1, 2, 3, 1]]}, "row by row"),
        ({"intrinsics": [80, 0, 64, 0, 80, 48, 0, 0, 1]}, "does not fit"),
        ({"size": [48, 64]}, "does not fit"),
    ],
)
def test_bad_calibration(change, message, tmp_path):
    write_image(tmp_path / "a.png")
    write_calibration(tmp_path / "a.json", **change)
    with pytest.raises(InputError, match=message):
        read_photo(tmp_path / "a.png", tmp_path / "a.json")
