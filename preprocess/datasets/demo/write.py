"""Writes a ray-cast street as one SemanticKITTI sequence."""

from pathlib import Path

import cv2
import numpy as np

from preprocess.arrays import Float64
from preprocess.datasets.demo.photograph import photograph
from preprocess.datasets.demo.rig import CAMERA, LIDAR, SECONDS_PER_FRAME, lidar_pose
from preprocess.datasets.demo.scene import Scene
from preprocess.datasets.demo.street import build_street
from preprocess.datasets.demo.sweep import sweep

# Where KITTI's four cameras sit, in metres to the right of camera 0; the images are camera 2's.
_STEREO_OFFSETS = (0.0, 0.54, -0.06, 0.48)


def write_street(folder: Path, seed: int, frames: int) -> None:
    """A frame depends on the seed and its own number only."""
    street_rng, *frame_rngs = np.random.default_rng(seed).spawn(1 + frames)
    scene = Scene(build_street(street_rng))
    for name in ("velodyne", "labels", "image_2"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    poses = []
    for frame, rng in enumerate(frame_rngs):
        pose = lidar_pose(frame, rng)
        scan = sweep(scene, LIDAR, pose, rng)
        _, png = cv2.imencode(".png", cv2.cvtColor(photograph(scene, CAMERA, pose, rng), cv2.COLOR_RGB2BGR))
        np.column_stack([scan.xyz, scan.remission]).tofile(folder / "velodyne" / f"{frame:06d}.bin")
        scan.labels.tofile(folder / "labels" / f"{frame:06d}.label")
        (folder / "image_2" / f"{frame:06d}.png").write_bytes(png.tobytes())
        poses.append(pose)
    _write_calibration(folder / "calib.txt")
    _write_poses(folder / "poses.txt", poses)
    np.savetxt(folder / "times.txt", np.arange(frames) * SECONDS_PER_FRAME, fmt="%e")


def _write_calibration(path: Path) -> None:
    matrices = {
        f"P{number}": CAMERA.intrinsics @ np.column_stack([np.eye(3), (-offset, 0, 0)])
        for number, offset in enumerate(_STEREO_OFFSETS)
    }
    matrices["Tr"] = _lidar_to_camera_0()
    path.write_text("".join(f"{key}: {_line(matrix)}" for key, matrix in matrices.items()))


def _write_poses(path: Path, lidar_poses: list[Float64]) -> None:
    """KITTI's poses are those of camera 0, relative to its first."""
    poses = [pose @ np.linalg.inv(_lidar_to_camera_0()) for pose in lidar_poses]
    path.write_text("".join(_line(np.linalg.inv(poses[0]) @ pose) for pose in poses))


def _lidar_to_camera_0() -> Float64:
    transform = np.vstack([CAMERA.cloud_to_camera, (0, 0, 0, 1)])
    transform[0, 3] += _STEREO_OFFSETS[2]
    return transform


def _line(matrix: Float64) -> str:
    return " ".join(f"{value:.12e}" for value in matrix[:3].flat) + "\n"
