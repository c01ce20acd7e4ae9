"""Which points of a spinning LiDAR's scan a camera beside it really sees.

The LiDAR saw every point, so only parallax can hide one. Each return stands for the surface out to the
neighbouring beams; a point is hidden when, seen from the camera, such patches of a nearer surface cover it.
"""

import numba
import numpy as np

from preprocess.arrays import Bool, Float64, Int32, Int64
from preprocess.geometry.projection import Camera, Projection

_MAX_COVERAGE = 0.15
_MIN_GAP = 0.03
_PLANE_TOLERANCE = 0.3
_MIN_STEP = 5e-4  # radians
_MAX_CELLS = 512


def visible_points(projection: Projection, camera: Camera) -> Bool:
    """[M] for the projected points. The LiDAR is at the cloud's origin and spins about its z axis."""
    if len(projection.points) < 2:
        return np.ones(len(projection.points), np.bool_)
    rotation, lidar_origin = camera.cloud_to_camera[:, :3], camera.cloud_to_camera[:, 3]
    camera_xyz = projection.camera_xyz.astype(np.float64)
    lidar_angles, lidar_ranges = _spherical(camera_xyz - lidar_origin, rotation)
    camera_angles, camera_ranges = _spherical(camera_xyz, rotation)

    mean_step = np.sqrt(np.prod(np.ptp(lidar_angles, axis=0)) / len(camera_xyz))
    reach = np.full(2, max(2.5 * mean_step, _MIN_STEP))
    neighbours = _beam_neighbours(lidar_angles, lidar_ranges, *_grid(lidar_angles, reach))
    steps = _beam_steps(lidar_angles, neighbours)
    coverage = _coverage(
        camera_angles,
        camera_ranges,
        lidar_angles,
        1 / lidar_ranges,
        neighbours,
        steps,
        *_grid(camera_angles, steps),
        _MIN_GAP,
        _PLANE_TOLERANCE,
    )
    return coverage < _MAX_COVERAGE


def _spherical(offsets: Float64, rotation: Float64) -> tuple[Float64, Float64]:
    x, y, z = rotation.T @ offsets.T
    heading = np.arctan2(rotation[2, 1], rotation[2, 0])
    azimuth = (np.arctan2(y, x) - heading + np.pi) % (2 * np.pi)
    level = np.sqrt(x * x + y * y)
    return np.column_stack([azimuth, np.arctan2(z, level)]), np.maximum(np.sqrt(level * level + z * z), 1e-6)


def _grid(angles: Float64, size: Float64) -> tuple[Int64, Int64, Int64, int]:
    size = np.maximum(size, np.ptp(angles, axis=0) / _MAX_CELLS)
    column, row = ((angles - angles.min(axis=0)) / size).astype(np.int64).T + 1
    width = int(column.max()) + 2
    cells = row * width + column
    starts = np.append(0, np.cumsum(np.bincount(cells, minlength=(row.max() + 2) * width)))
    return cells, np.argsort(cells), starts, width


def _beam_steps(angles: Float64, neighbours: Int32) -> Float64:
    steps = np.full(2, _MIN_STEP)
    for axis in range(2):
        following = neighbours[:, axis, 1]
        gaps = (angles[following, axis] - angles[:, axis])[following >= 0]
        if len(gaps):
            steps[axis] = max(np.median(gaps), _MIN_STEP)
    return steps


@numba.njit(cache=True, nogil=True)
def _beam_neighbours(
    angles: Float64, ranges: Float64, cells: Int64, members: Int64, starts: Int64, width: int
) -> Int32:
    neighbours = np.full((len(angles), 2, 2), -1, np.int32)
    nearest = np.full((len(angles), 2, 2), np.inf)
    for point in range(len(angles)):
        for cell in range(cells[point] - width, cells[point] + width + 1, width):
            for slot in range(starts[cell - 1], starts[cell + 2]):
                other = members[slot]
                across, up = angles[other, 0] - angles[point, 0], angles[other, 1] - angles[point, 1]
                distance = across * across + up * up
                axis = int(abs(up) > abs(across))
                side = int((up if axis else across) > 0)
                if _MIN_STEP**2 < distance < nearest[point, axis, side]:
                    nearest[point, axis, side], neighbours[point, axis, side] = distance, other
    return neighbours


@numba.njit(cache=True, nogil=True)
def _coverage(
    angles: Float64,
    ranges: Float64,
    lidar_angles: Float64,
    nearness: Float64,
    neighbours: Int32,
    steps: Float64,
    cells: Int64,
    members: Int64,
    starts: Int64,
    width: int,
    min_gap: float,
    tolerance: float,
) -> Float64:
    coverage = np.zeros(len(angles))
    for point in range(len(angles)):
        for cell in range(cells[point] - width, cells[point] + width + 1, width):
            for slot in range(starts[cell - 1], starts[cell + 2]):
                other = members[slot]
                if ranges[other] > ranges[point] * (1 - min_gap):
                    continue
                across = 1 - abs(angles[other, 0] - angles[point, 0]) / steps[0]
                up = 1 - abs(angles[other, 1] - angles[point, 1]) / steps[1]
                if across <= 0 or up <= 0:
                    continue
                da = (lidar_angles[other, 0] - lidar_angles[point, 0]) / steps[0]
                de = (lidar_angles[other, 1] - lidar_angles[point, 1]) / steps[1]
                axis = int(abs(de) > abs(da))
                apart = lidar_angles[other, axis] - lidar_angles[point, axis]
                side = int(apart > 0)
                rise = nearness[other] - nearness[point]
                same = False
                if apart * (angles[other, axis] - angles[point, axis]) > 0:
                    for end, beyond in (
                        (point, neighbours[point, axis, 1 - side]),
                        (other, neighbours[other, axis, side]),
                    ):
                        if beyond >= 0:
                            slope = (nearness[beyond] - nearness[end]) / (
                                lidar_angles[beyond, axis] - lidar_angles[end, axis]
                            )
                            same |= abs(slope * apart - rise) < tolerance * rise
                if not same:
                    coverage[point] += across * up
    return coverage
