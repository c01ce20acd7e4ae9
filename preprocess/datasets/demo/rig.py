"""The car's two sensors and the way it drives."""

from dataclasses import dataclass

import numpy as np

from preprocess.arrays import Float64
from preprocess.datasets.demo.shapes import Vector, turn_about_z
from preprocess.geometry.projection import Camera

SECONDS_PER_FRAME = 1.0
_METRES_PER_FRAME = 11.0
_ROUTE_LENGTH = 70.0
_LIDAR_HEIGHT = 1.73


@dataclass(frozen=True)
class Lidar:
    beams: int
    columns: int
    up_degrees: float
    down_degrees: float
    max_range: float  # metres
    range_noise: float  # standard deviation, metres


def forward_camera(size: tuple[int, int], degrees_wide: float, position: Vector) -> Camera:
    """A camera that looks along the LiDAR's x axis from `position` in the LiDAR's frame."""
    width, height = size
    focal = width / 2 / np.tan(np.radians(degrees_wide) / 2)
    intrinsics = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
    rotation = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])
    return Camera(intrinsics, np.column_stack([rotation, -rotation @ position]), size)


KITTI_CAMERA_POSITION = (0.27, 0.06, -0.08)
LIDAR = Lidar(beams=32, columns=512, up_degrees=10, down_degrees=-25, max_range=35, range_noise=0.01)
CAMERA = forward_camera((384, 128), 100, KITTI_CAMERA_POSITION)


def lidar_pose(frame: int, rng: np.random.Generator) -> Float64:
    """[4, 4] LiDAR to street. The car weaves up the street, turns and comes back, for as long as asked."""
    lap, travelled = divmod(frame * _METRES_PER_FRAME, _ROUTE_LENGTH)
    x = (travelled - _ROUTE_LENGTH / 2) * (-1) ** lap
    pose = np.eye(4)
    pose[:3, :3] = turn_about_z(lap * np.pi + rng.uniform(-0.9, 0.9))
    pose[:3, 3] = x, rng.uniform(-0.6, 0.6), _LIDAR_HEIGHT
    return pose
