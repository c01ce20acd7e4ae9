import cv2
import numpy as np
import pytest

from preprocess.datasets.demo.materials import Label
from preprocess.datasets.demo.rig import KITTI_CAMERA_POSITION
from preprocess.datasets.demo.write import write_street
from preprocess.formats.kitti_calibration import read_camera
from preprocess.geometry.projection import project

FRAMES = 4


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("street") for _ in range(4)]
    for seed, folder in enumerate(folders):
        write_street(folder, seed, FRAMES)
    return folders


def read_frames(*folders):
    for folder in folders:
        for frame in range(FRAMES):
            scan = np.fromfile(folder / "velodyne" / f"{frame:06d}.bin", np.float32).reshape(-1, 4)
            labels = np.fromfile(folder / "labels" / f"{frame:06d}.label", np.uint32)
            yield scan, labels, cv2.imread(str(folder / "image_2" / f"{frame:06d}.png"))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("*/*")}


def test_layout_is_semantickitti(streets):
    for scan, labels, image in read_frames(streets[0]):
        assert len(scan) == len(labels) > 10_000
        assert np.linalg.norm(scan[:, :3], axis=1).max() < 35.1
        assert 0 <= scan[:, 3].min() <= scan[:, 3].max() <= 1
        np.testing.assert_array_equal(labels >> 16 > 0, np.isin(labels & 0xFFFF, (10, 30)))
        assert image.shape == (128, 384, 3)
    assert np.loadtxt(streets[0] / "times.txt").shape == (FRAMES,)
    pose = read_camera(streets[0] / "calib.txt", (384, 128)).cloud_to_camera
    np.testing.assert_allclose(-pose[:, :3].T @ pose[:, 3], KITTI_CAMERA_POSITION)


def test_a_frame_depends_on_the_seed_but_not_on_the_frame_count(streets, tmp_path):
    write_street(tmp_path, 0, 2)
    assert len(contents(tmp_path)) == 6
    assert contents(tmp_path).items() <= contents(streets[0]).items()
    assert not contents(tmp_path).items() & contents(streets[1]).items()


def test_every_street_has_every_class(streets):
    for street in streets:
        labels = np.concatenate([labels & 0xFFFF for _, labels, _ in read_frames(street)])
        ids, counts = np.unique(labels, return_counts=True)
        assert ids.tolist() == [10, 30, 40, 44, 50, 51, 70, 71, 72, 80]
        assert counts.min() > 400


def test_poses_bring_each_person_to_one_place(streets):
    calibration = (streets[0] / "calib.txt").read_text().split("Tr:")[1]
    lidar_to_camera = np.vstack([np.array(calibration.split(), float).reshape(3, 4), (0, 0, 0, 1)])
    poses = np.loadtxt(streets[0] / "poses.txt").reshape(FRAMES, 3, 4) @ lidar_to_camera
    scans, labels, _ = zip(*read_frames(streets[0]), strict=True)
    xyz = np.vstack(
        [scan[:, :3] @ pose[:, :3].T + pose[:, 3] for scan, pose in zip(scans, poses, strict=True)]
    )
    labels = np.concatenate(labels)
    for person in np.unique(labels[labels & 0xFFFF == Label.PERSON]):
        assert np.ptp(xyz[labels == person][:, [0, 2]], axis=0).max() < 1


def test_parking_and_terrain_look_alike_to_the_lidar(streets):
    scans, labels, _ = zip(*read_frames(*streets), strict=True)
    points, classes = np.vstack(scans), np.concatenate(labels) & 0xFFFF
    parking, terrain = points[classes == Label.PARKING], points[classes == Label.TERRAIN]
    assert 0.8 < len(parking) / len(terrain) < 1.25
    heights_and_remissions = [
        np.percentile(patch[:, 2:], (10, 50, 90), axis=0) for patch in (parking, terrain)
    ]
    np.testing.assert_allclose(*heights_and_remissions, atol=0.015)


@pytest.mark.parametrize("label", [Label.PARKING, Label.TERRAIN])
def test_parking_projects_onto_red_and_terrain_onto_green(streets, label):
    camera = read_camera(streets[0] / "calib.txt", (384, 128))
    colours = []
    for scan, labels, image in read_frames(*streets):
        column, row = project(scan[labels == label, :3], camera).pixels.astype(int).T
        colours.append(image[row, column])
    _, green, red = np.vstack(colours).T
    assert len(red) > 150 * FRAMES * len(streets)
    assert np.mean((red > green) == (label == Label.PARKING)) > 0.9
