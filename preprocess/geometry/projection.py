"""Pinhole projection. Pixel (column, row) covers u in [column, column + 1) and v in [row, row + 1)."""

from dataclasses import dataclass, replace

import numba
import numpy as np

from preprocess.arrays import Array, Float32, Float64, Int32


@dataclass(frozen=True)
class Camera:
    intrinsics: Float64  # [3, 3]
    cloud_to_camera: Float64  # [3, 4], metres; the camera frame has x right, y down, z forward
    size: tuple[int, int]  # width, height

    def for_origin(self, origin: Array) -> "Camera":
        """The same camera, for the cloud less `origin`."""
        pose = self.cloud_to_camera.copy()
        pose[:, 3] += pose[:, :3] @ origin
        return replace(self, cloud_to_camera=pose)


@dataclass(frozen=True)
class Projection:
    """The points that lie in front of a camera and inside its image."""

    points: Int32  # [M] rows of the cloud, ascending
    camera_xyz: Float32  # [M, 3]
    pixels: Float32  # [M, 2] (u, v)


def is_rigid(pose: Float64) -> bool:
    """Whether [3 or 4, 4] is a turn and a shift. Lost tracking leaves infinities or zeros."""
    turn = pose[:3, :3]
    return bool(
        np.isfinite(pose).all()
        and np.allclose(turn @ turn.T, np.eye(3), atol=0.02)
        and np.linalg.det(turn) > 0
    )


def project(xyz: Float32, camera: Camera) -> Projection:
    return Projection(
        *_project(
            np.ascontiguousarray(xyz, np.float32),
            np.ascontiguousarray(camera.cloud_to_camera, np.float64),
            np.ascontiguousarray(camera.intrinsics, np.float64),
            *camera.size,
        )
    )


@numba.njit(cache=True, nogil=True)
def _project(
    xyz: Float32, pose: Float64, intrinsics: Float64, width: int, height: int
) -> tuple[Int32, Float32, Float32]:
    points = np.empty(len(xyz), np.int32)
    camera_xyz = np.empty((len(xyz), 3), np.float32)
    pixels = np.empty((len(xyz), 2), np.float32)
    count = 0
    for point in range(len(xyz)):
        px, py, pz = xyz[point, 0], xyz[point, 1], xyz[point, 2]
        z = pose[2, 0] * px + pose[2, 1] * py + pose[2, 2] * pz + pose[2, 3]
        if not z > 0:
            continue
        x = pose[0, 0] * px + pose[0, 1] * py + pose[0, 2] * pz + pose[0, 3]
        y = pose[1, 0] * px + pose[1, 1] * py + pose[1, 2] * pz + pose[1, 3]
        # Bounds are tested after rounding, which can carry a coordinate onto the far edge.
        u = np.float32((intrinsics[0, 0] * x + intrinsics[0, 1] * y) / z + intrinsics[0, 2])
        v = np.float32(intrinsics[1, 1] * y / z + intrinsics[1, 2])
        if 0 <= u < width and 0 <= v < height:
            points[count] = point
            camera_xyz[count, 0], camera_xyz[count, 1], camera_xyz[count, 2] = x, y, z
            pixels[count, 0], pixels[count, 1] = u, v
            count += 1
    return points[:count], camera_xyz[:count], pixels[:count]
