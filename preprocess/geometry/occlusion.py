"""Which points of a spinning LiDAR's scan a camera near it really sees.

The LiDAR saw every point, so only parallax can hide one. An object's outline lies somewhere between its
last return and the next beam, so each return covers its surroundings with a weight that falls from 1 to 0
over one beam step. The cover that a point gains from nearer returns, when the viewpoint moves from the LiDAR
to the camera, estimates the chance that it is hidden. Returns on the point's own plane do not count, which
keeps grazing surfaces.

Angles are [2, M] (azimuth, elevation) about the LiDAR's axes. Nearness is 1 / range, which over a few beam
steps is linear in the angles on any plane.
"""

from typing import NamedTuple

import numba
import numpy as np

from preprocess.arrays import Bool, Float64, Int64
from preprocess.geometry.projection import Camera, Projection

# A close camera hides few points, mostly by less than a beam step, so finding them takes a low threshold.
# A distant one hides many outright, and the same threshold would cost too many visible points.
_COVER_PER_METRE_OF_OFFSET = 0.27
_COVER_LIMITS = (0.06, 0.15)
_MIN_GAP = 0.04  # share of the range by which an occluder is nearer; less may be noise or roughness
_STEP_LIMITS = (5e-4, 0.06)  # radians between beams
_STEP_PROBES = 48
_NEIGHBOUR_STEPS = (0.3, 1.3)  # nearer returns give noisy slopes; the second is the reach of the search
_ROWS_ABOVE_SCAN = 4
_MAX_GRID_SIDE = 1024


class _Returns(NamedTuple):
    from_lidar: Float64  # angles in beam steps
    from_camera: Float64  # angles in beam steps
    nearness: Float64  # [M] to the LiDAR


class _Grid(NamedTuple):
    cells: Int64  # [M] each point's cell, row-major; the cells on the border are empty
    members: Int64  # [M] the points, sorted by cell
    starts: Int64  # [cells + 1] into members
    width: int


def visible_points(projection: Projection, camera: Camera) -> Bool:
    """[M] for the projected points. The LiDAR is at the cloud's origin and spins about its z axis."""
    visible = np.ones(len(projection.points), np.bool_)
    if len(visible) < 2:
        return visible
    # Sorting by pixel makes probes, ties and sums independent of the order of the file.
    order = np.argsort(np.ascontiguousarray(projection.pixels, np.float32).view(np.int64)[:, 0])
    returns = _continued_upwards(_returns(projection.camera_xyz[order].T.astype(np.float64), camera))
    slopes = _slopes(returns, _grid(returns.from_lidar, _NEIGHBOUR_STEPS[1]))
    cover = _cover(returns, slopes, _grid(returns.from_camera, 1))
    offset = np.linalg.norm(camera.cloud_to_camera[:, 3])
    visible[order] = cover[: len(order)] < np.clip(_COVER_PER_METRE_OF_OFFSET * offset, *_COVER_LIMITS)
    return visible


def _returns(camera_xyz: Float64, camera: Camera) -> _Returns:
    rotation, lidar_origin = camera.cloud_to_camera[:, :3], camera.cloud_to_camera[:, 3:]
    # Azimuth counts from the optical axis, so that it does not wrap inside the image.
    heading = np.arctan2(rotation[2, 1], rotation[2, 0])
    cos, sin = np.cos(heading), np.sin(heading)
    upright = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ rotation.T
    lidar_xyz = upright @ (camera_xyz - lidar_origin)
    from_lidar, from_camera = _angles(lidar_xyz), _angles(upright @ camera_xyz)
    steps = np.median(_gaps_to_next_beam(from_lidar), axis=1, keepdims=True)
    ranges = np.maximum(np.linalg.norm(lidar_xyz, axis=0), 1e-3)
    return _Returns(from_lidar / steps, from_camera / steps, 1 / ranges)


def _angles(xyz: Float64) -> Float64:
    x, y, z = xyz
    return np.stack([np.arctan2(y, x), np.arctan2(z, np.sqrt(x * x + y * y))])


def _continued_upwards(returns: _Returns) -> _Returns:
    """Appends copies of the top beam above it: poles and trees go on, and block a higher camera's view."""
    elevation = returns.from_lidar[1]
    top = np.flatnonzero(elevation > elevation.max() - 0.5)
    copies = np.tile(top, _ROWS_ABOVE_SCAN)
    lift = np.outer((0, 1), np.repeat(np.arange(1, _ROWS_ABOVE_SCAN + 1), len(top)))
    return _Returns(
        np.ascontiguousarray(np.hstack([returns.from_lidar, returns.from_lidar[:, copies] + lift])),
        np.ascontiguousarray(np.hstack([returns.from_camera, returns.from_camera[:, copies] + lift])),
        np.append(returns.nearness, returns.nearness[copies]),
    )


def _grid(angles: Float64, reach: float) -> _Grid:
    """Everything within `reach` of a point lies in the 3x3 cells around it."""
    angles = angles - angles.min(axis=1, keepdims=True)
    cell_size = np.maximum(reach, angles.max(axis=1, keepdims=True) / _MAX_GRID_SIDE)
    column, row = (angles / cell_size).astype(np.int64) + 1
    width = int(column.max()) + 2
    cells = row * width + column
    starts = np.append(0, np.cumsum(np.bincount(cells, minlength=(row.max() + 2) * width)))
    return _Grid(cells, np.argsort(cells), starts, width)


@numba.njit(cache=True, nogil=True)
def _gaps_to_next_beam(angles: Float64) -> Float64:
    """[2, probes] radians from a few points to the next return along each axis."""
    smallest, largest = _STEP_LIMITS
    gaps = np.empty((2, _STEP_PROBES))
    for probe in range(_STEP_PROBES):
        point = probe * angles.shape[1] // _STEP_PROBES
        gap_across = gap_up = largest
        for other in range(angles.shape[1]):
            across, up = _apart(angles, point, other)
            if max(abs(up), smallest) < across < gap_across:
                gap_across = across
            if max(abs(across), smallest) < up < gap_up:
                gap_up = up
        gaps[0, probe], gaps[1, probe] = gap_across, gap_up
    return gaps


@numba.njit(cache=True, nogil=True)
def _slopes(returns: _Returns, grid: _Grid) -> Float64:
    """[M, axis, side] nearness per beam step, from the neighbour on each side; 0 where there is none."""
    from_lidar, _, nearness = returns
    cells, members, starts, width = grid
    slopes = np.zeros((len(nearness), 2, 2))
    nearest = np.empty((2, 2))
    for point in range(len(nearness)):
        nearest.fill(np.inf)
        for cell in (cells[point] - width, cells[point], cells[point] + width):
            for slot in range(starts[cell - 1], starts[cell + 2]):
                other = members[slot]
                across, up = _apart(from_lidar, point, other)
                axis, along = (1, up) if abs(up) > abs(across) else (0, across)
                side = int(along > 0)
                squared_distance = across * across + up * up
                if _NEIGHBOUR_STEPS[0] ** 2 < squared_distance < nearest[axis, side]:
                    nearest[axis, side] = squared_distance
                    slopes[point, axis, side] = (nearness[other] - nearness[point]) / along
    return slopes


@numba.njit(cache=True, nogil=True)
def _cover(returns: _Returns, slopes: Float64, grid: _Grid) -> Float64:
    from_lidar, from_camera, nearness = returns
    cells, members, starts, width = grid
    cover = np.zeros(len(nearness))
    for point in range(len(nearness)):
        for cell in (cells[point] - width, cells[point], cells[point] + width):
            for slot in range(starts[cell - 1], starts[cell + 2]):
                other = members[slot]
                rise = nearness[other] - nearness[point]
                if rise < _MIN_GAP * nearness[other]:
                    continue
                across, up = _apart(from_lidar, point, other)
                seen_across, seen_up = _apart(from_camera, point, other)
                gained = _tent(seen_across, seen_up) - _tent(across, up)
                if gained <= 0:
                    continue
                # Two returns that swap sides hide one another even on one plane: the camera is behind it.
                if across * seen_across + up * seen_up > 0:
                    # Each plane is taken from the side away from the other return, clear of any edge between.
                    right, above = int(across > 0), int(up > 0)
                    own_rise = slopes[point, 0, 1 - right] * across + slopes[point, 1, 1 - above] * up
                    other_rise = slopes[other, 0, right] * across + slopes[other, 1, above] * up
                    gained *= min(abs(own_rise - rise), abs(other_rise - rise), rise) / rise
                cover[point] += gained
    return cover


@numba.njit(cache=True, nogil=True, inline="always")
def _apart(angles: Float64, point: int, other: int) -> tuple[float, float]:
    return angles[0, other] - angles[0, point], angles[1, other] - angles[1, point]


@numba.njit(cache=True, nogil=True)
def _tent(across: float, up: float) -> float:
    return max(1 - abs(across), 0.0) * max(1 - abs(up), 0.0)
