"""A tiny nuScenes download: a car that drives and turns while its sensors fire one after another."""

import json
from collections import defaultdict
from hashlib import md5

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from tests.tiny import street

IMAGE_SIZE = (96, 56)
INTRINSICS = [[70.0, 0, 47], [0, 70, 27], [0, 0, 1]]
HEADINGS = {
    **{"CAM_FRONT": 0, "CAM_FRONT_RIGHT": -55, "CAM_BACK_RIGHT": -110},
    **{"CAM_BACK": 180, "CAM_BACK_LEFT": 110, "CAM_FRONT_LEFT": 55},
}
# Key frames of each scene: two for training, one for validation, one for the test
VERSIONS = {
    "v1.0-trainval": {"scene-0001": 3, "scene-0002": 2, "scene-0003": 2},
    "v1.0-test": {"scene-0077": 2},
}
_EMPTY_TABLES = ("attribute", "visibility", "instance", "sample_annotation")


def token(*parts):
    return md5(repr(parts).encode()).hexdigest()


def write_nuscenes(root, versions=VERSIONS):
    for version, scenes in versions.items():
        tables = defaultdict(list, {name: [] for name in _EMPTY_TABLES})
        _add_sensors(tables)
        for scene, samples in scenes.items():
            chain = ["", *(token(scene, place) for place in range(samples)), ""]
            ends = {"first_sample_token": chain[1], "last_sample_token": chain[-2]}
            tables["scene"].append({"token": token(scene), "name": scene, "nbr_samples": samples} | ends)
            for place in range(samples):
                _add_sample(root, version, tables, scene, place)
                tables["sample"][-1] |= {"prev": chain[place], "next": chain[place + 2]}
        for name, rows in tables.items():
            _write(root / version / f"{name}.json", json.dumps(rows[::-1], indent=0).encode())


def _add_sensors(tables):
    looking_ahead = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    mounts = {"LIDAR_TOP": (_yaw(-90), [0.9, 0, 1.8], []), "RADAR_FRONT": (_yaw(0), [3.4, 0, 0.5], [])}
    for channel, heading in HEADINGS.items():
        position = _yaw(heading).apply([0.5, 0, 0]) + np.array([0.9, 0, 1.5])
        mounts[channel] = (_yaw(heading) * looking_ahead, position, INTRINSICS)
    for channel, (rotation, position, intrinsics) in mounts.items():
        modality = {"CAM": "camera", "LID": "lidar", "RAD": "radar"}[channel[:3]]
        tables["sensor"].append({"token": token(channel), "channel": channel, "modality": modality})
        mount = {"token": token("mount", channel), "sensor_token": token(channel)}
        tables["calibrated_sensor"].append(
            mount | _pose(rotation, position) | {"camera_intrinsic": intrinsics}
        )


def _add_sample(root, version, tables, scene, place):
    sample, seed = token(scene, place), 100 * int(scene[6:]) + place
    tables["sample"].append({"token": sample, "timestamp": 500_000 * place, "scene_token": token(scene)})

    def record(channel, delay, suffix, size=(0, 0), key=True):
        seconds = place / 2 + delay
        name, timestamp = token(sample, channel, key), round(seconds * 1e6)
        pose = _pose(_yaw(30 + 20 * seconds), [400 + 8 * seconds, 1100 + 5 * seconds, 0])
        tables["ego_pose"].append({"token": token("pose", name), "timestamp": timestamp} | pose)
        file = f"{'samples' if key else 'sweeps'}/{channel}/{scene}__{channel}__{place}{suffix}"
        tables["sample_data"].append(
            {"token": name, "sample_token": sample, "timestamp": timestamp, "is_key_frame": key}
            | {"ego_pose_token": token("pose", name), "calibrated_sensor_token": token("mount", channel)}
            | {"filename": file, "width": size[0], "height": size[1]}
        )
        return name, root / file

    points, kitti_ids = street(seed)
    record("LIDAR_TOP", -0.05, ".pcd.bin", key=False)
    scan_token, path = record("LIDAR_TOP", 0, ".pcd.bin")
    record("LIDAR_TOP", 0.05, ".pcd.bin", key=False)
    record("RADAR_FRONT", 0, ".pcd")
    rings = np.arange(len(points)) % 32
    _write(
        path, np.column_stack([points[:, :3], np.round(255 * points[:, 3]), rings]).astype("<f4").tobytes()
    )
    if version != "v1.0-test":
        file = f"lidarseg/{version}/{scan_token}_lidarseg.bin"
        ids = np.select([kitti_ids == 40, kitti_ids == 50], [24, 28], 31)
        _write(root / file, ids.astype(np.uint8).tobytes())
        tables["lidarseg"].append({"token": scan_token, "sample_data_token": scan_token, "filename": file})
    for number, channel in enumerate(HEADINGS):
        _, path = record(channel, 0.008 * number - 0.04, ".jpg", IMAGE_SIZE)
        image = np.random.RandomState(6 * seed + number).randint(0, 256, (*IMAGE_SIZE[::-1], 3), np.uint8)
        _write(path, cv2.imencode(".jpg", image)[1].tobytes())


def _yaw(degrees):
    return Rotation.from_euler("z", degrees, degrees=True)


def _pose(rotation, position):
    return {"rotation": np.roll(rotation.as_quat(), 1).tolist(), "translation": list(map(float, position))}


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
