"""Joins nuScenes' JSON tables into each key frame's files and cameras."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from preprocess.arrays import Float64
from preprocess.cache.inventory import read_raw
from preprocess.errors import InputError

TABLES = ("scene", "sample", "sensor", "calibrated_sensor", "sample_data", "ego_pose")
LIDAR, LABELS = "LIDAR_TOP", "labels"
CAMERAS = ("CAM_FRONT", "CAM_FRONT_RIGHT", "CAM_BACK_RIGHT", "CAM_BACK", "CAM_BACK_LEFT", "CAM_FRONT_LEFT")
UNPACK_TABLES = "Unpack nuScenes' metadata archive again."

Row = dict[str, Any]


class KeyFrame(NamedTuple):
    place: int  # among its scene's samples, by time
    files: dict[str, str]  # from the root, by channel or LABELS
    cameras: dict[str, Row]  # by channel: the fields of a Camera, as lists


class Scene(NamedTuple):
    samples: int  # in the whole download
    frames: dict[str, KeyFrame]  # by sample token


def join_tables(folder: Path, digests: Mapping[str, str]) -> dict[str, Scene]:
    """Scenes by name. `digests` gives each table's content."""

    def load(table: str, wanted: Callable[[Row], bool] = bool) -> dict[str, Row]:
        return _load(folder / f"{table}.json", digests[table], wanted)

    try:
        return _join(load, folder.name)
    except (KeyError, TypeError, ValueError) as error:
        fault = f"nothing is named {error}" if isinstance(error, KeyError) else error
        raise InputError(f"The tables in {folder} do not fit together: {fault}. {UNPACK_TABLES}") from None


def _load(path: Path, digest: str, wanted: Callable[[Row], bool]) -> dict[str, Row]:
    """Unwanted rows are dropped as they are parsed: the two large tables have 2.6 million each."""
    try:
        text = read_raw(path, digest).decode("utf-8-sig")
        rows = json.loads(text, object_hook=lambda row: row if wanted(row) else None)
        return {row["token"]: row for row in rows if row}
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a whole nuScenes table. {UNPACK_TABLES}") from None


def _join(load: Callable[..., dict[str, Row]], version: str) -> dict[str, Scene]:
    sensors, mounts = load("sensor"), load("calibrated_sensor")
    records: dict[str, dict[str, Row]] = defaultdict(dict)  # by sample and channel
    for row in load("sample_data", lambda row: row["is_key_frame"]).values():
        channel = sensors[mounts[row["calibrated_sensor_token"]]["sensor_token"]]["channel"]
        if channel == LIDAR or channel in CAMERAS:
            records[row["sample_token"]][channel] = row
    needed = {row["ego_pose_token"] for rows in records.values() for row in rows.values()}
    poses = load("ego_pose", lambda row: row["token"] in needed)
    samples = defaultdict(list)
    for sample in sorted(load("sample").values(), key=lambda row: row["timestamp"]):
        samples[sample["scene_token"]].append(sample["token"])
    scenes = {}
    for scene in load("scene").values():
        if not re.fullmatch(r"scene-\d+", scene["name"]):
            raise ValueError(f"{scene['name']!r} is not a name like scene-0061")
        frames = {
            token: _key_frame(version, place, records[token], mounts, poses)
            for place, token in enumerate(samples[scene["token"]])
            if LIDAR in records[token]
        }
        scenes[scene["name"]] = Scene(scene["nbr_samples"], frames)
    return scenes


def _key_frame(
    version: str, place: int, records: Mapping[str, Row], mounts: Mapping[str, Row], poses: Mapping[str, Row]
) -> KeyFrame:
    # Each sensor fires at its own time, so the way from one to another leads through the world.
    to_world = {
        channel: _transform(poses[row["ego_pose_token"]]) @ _transform(mounts[row["calibrated_sensor_token"]])
        for channel, row in records.items()
    }
    cameras = {}
    for channel in filter(records.__contains__, CAMERAS):
        row = records[channel]
        intrinsics = np.reshape(mounts[row["calibrated_sensor_token"]]["camera_intrinsic"], (3, 3))
        cameras[channel] = {
            "intrinsics": intrinsics.tolist(),
            "cloud_to_camera": np.linalg.solve(to_world[channel], to_world[LIDAR])[:3].tolist(),
            "size": [row["width"], row["height"]],
        }
    files = {channel: records[channel]["filename"] for channel in (LIDAR, *cameras)}
    files[LABELS] = f"lidarseg/{version}/{records[LIDAR]['token']}_lidarseg.bin"
    return KeyFrame(place, files, cameras)


def _transform(row: Row) -> Float64:
    """[4, 4] of a row's quaternion (w, x, y, z) and translation."""
    (w, x, y, z), (tx, ty, tz) = row["rotation"], row["translation"]
    squared_norm = w * w + x * x + y * y + z * z
    if not (abs(squared_norm - 1) < 0.01 and np.isfinite(tx + ty + tz)):
        raise ValueError(f"row {row['token']} holds no rotation and translation")
    s = 2 / squared_norm
    return np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w), tx],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w), ty],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y), tz],
            [0, 0, 0, 1],
        ]
    )
