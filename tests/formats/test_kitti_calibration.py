import cv2
import numpy as np
import pytest

from preprocess.errors import InputError
from preprocess.formats.kitti_calibration import parse_camera

PROJECTION = np.array([[720, 0, 610, 45], [0, 720, 173, 0.2], [0, 0, 1, 0.003]])
RECTIFICATION = cv2.Rodrigues(np.array([0.01, -0.02, 0.03]))[0]
LIDAR = np.c_[cv2.Rodrigues(np.array([1.2, -1.2, 1.21]))[0], [0.1, -0.08, -0.27]]
POINTS = np.random.default_rng(0).uniform([5, -5, -2], [50, 5, 1], (20, 3))


def text(colon=":", **matrices):
    return "".join(f"{key}{colon} {' '.join(map(str, values.flat))}\n" for key, values in matrices.items())


CAMERAS = "calib_time: 09-Jan-2012 13:57:47\n" + text(
    R_00=np.eye(3), R_rect_00=RECTIFICATION, T_02=np.ones(3), R_rect_02=np.eye(3), P_rect_02=PROJECTION
)
KINDS = {
    "odometry": text(P2=PROJECTION, Tr=RECTIFICATION @ LIDAR),
    "object": text(P2=PROJECTION, R0_rect=RECTIFICATION, Tr_velo_to_cam=LIDAR, Tr_imu_to_velo=np.eye(3, 4)),
    "tracking": text(P2=PROJECTION) + text("", R_rect=RECTIFICATION, Tr_velo_cam=LIDAR),
    "raw": CAMERAS + "\ncalib_time: 15-Mar-2012 11:37:16\n" + text(R=LIDAR[:, :3], T=LIDAR[:, 3]),
}


def assert_projects_as_the_devkit(content, projection, rectification, lidar):
    """Its readme: x = P2 * R0_rect * Tr_velo_to_cam * y, with the last two extended to 4x4."""
    turn, move, points = np.eye(4), np.eye(4), np.c_[POINTS, np.ones(len(POINTS))].T
    turn[:3, :3], move[:3] = rectification, lidar
    camera = parse_camera(content, "calib.txt", (1242, 375))
    np.testing.assert_allclose(
        camera.intrinsics @ camera.cloud_to_camera @ points, projection @ turn @ move @ points
    )


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind(kind):
    assert_projects_as_the_devkit(KINDS[kind].encode(), PROJECTION, RECTIFICATION, LIDAR)


def test_a_real_object_calibration(shared_data):
    content = (shared_data / "kitti_object/training/calib/000031.txt").read_bytes()
    matrices = [np.array(line.split()[1:], float).reshape(3, -1) for line in content.splitlines() if line]
    assert_projects_as_the_devkit(content, matrices[2], matrices[4], matrices[5])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CAMERAS, "no line for R.*calib_velo_to_cam"),
        (text(P2=PROJECTION, Tr_velo_to_cam=LIDAR), "no line for R0_rect"),
        (text(P2=PROJECTION, R0_rect=LIDAR, Tr_velo_to_cam=LIDAR), "R0_rect must hold 9 numbers"),
        (text(P2=PROJECTION, R_rect=2 * RECTIFICATION, Tr_velo_cam=LIDAR), "not a rotation"),
    ],
)
def test_an_incomplete_one_names_what_it_lacks(content, message):
    with pytest.raises(InputError, match=message):
        parse_camera(content.encode(), "calib.txt", (1242, 375))
