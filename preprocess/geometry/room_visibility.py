"""Which points of a room a camera inside it really sees.

A depth map answers directly. Without one, the cloud stands for its surfaces as small discs, and a point is
hidden when its ray crosses a disc whose plane it lies clearly behind. Measuring that gap across the plane,
not along the ray, keeps grazing surfaces from hiding themselves.
"""

from dataclasses import dataclass

import numba
import numpy as np

from preprocess.arrays import Bool, Float32, Float64, Int64
from preprocess.geometry.normals import Planes, fit_planes
from preprocess.geometry.projection import Camera, Projection
from preprocess.geometry.voxels import voxelize

# Metres, and metres per metre of depth: errors of the pose and of the sensor both grow with distance.
_DEPTH_TOLERANCE = (0.05, 0.02)

_CELL = 0.025  # metres; one disc a cell bounds the work on dense scans
_NEIGHBOURS = 8
_RADIUS_PER_SPREAD = 0.8
_LARGEST_RADIUS = 0.1  # metres; a wider neighbourhood is stray points, not a surface
_MIN_GAP = 0.03  # metres behind a disc's plane; less may be noise or curvature
_OWN_SURFACE = 2.0  # radii; a disc across a corner floats in front of the points that it was fitted to
_TILES = 128  # along each side of the image


@dataclass(frozen=True)
class DepthMap:
    metres: Float32  # [height, width] along the camera's axis; 0 is no measurement
    intrinsics: Float64  # [3, 3]


def visible_by_depth(projection: Projection, depth: DepthMap) -> Bool:
    """[M] whether each projected point lies on the measured surface. Where there is none, it does not."""
    xyz = projection.camera_xyz.astype(np.float64)
    (fx, skew, cx), (_, fy, cy) = depth.intrinsics[:2]
    x, y, z = xyz.T
    u, v = (fx * x + skew * y) / z + cx, fy * y / z + cy
    height, width = depth.metres.shape
    inside = (u >= 0) & (u < width) & (v >= 0) & (v < height)
    measured = np.zeros(len(z))
    measured[inside] = depth.metres[v[inside].astype(np.int64), u[inside].astype(np.int64)]
    return (measured > 0) & (np.abs(measured - z) <= _DEPTH_TOLERANCE[0] + _DEPTH_TOLERANCE[1] * z)


def visible_in_room(projection: Projection, camera: Camera) -> Bool:
    """[M] for the projected points of a cloud whose points lie 1 to 5 cm apart."""
    if len(projection.points) <= _NEIGHBOURS:
        return np.ones(len(projection.points), np.bool_)
    discs = fit_planes(voxelize(projection.camera_xyz, _CELL, 1).levels[0].centroids, _NEIGHBOURS)
    tiles_per_pixel = _TILES / np.array(camera.size, np.float64)
    column, row = np.minimum((projection.pixels * tiles_per_pixel).astype(np.int64), _TILES - 1).T
    tiles = row * _TILES + column
    order = np.argsort(tiles)
    starts = np.searchsorted(tiles[order], np.arange(_TILES**2 + 1))
    visible = np.empty(len(order), np.bool_)
    to_tiles = camera.intrinsics[:2] * tiles_per_pixel[:, None]
    visible[order] = _unobstructed(projection.camera_xyz[order].astype(np.float64), starts, to_tiles, discs)
    return visible


@numba.njit(cache=True, nogil=True)
def _unobstructed(xyz: Float64, starts: Int64, to_tiles: Float64, discs: Planes) -> Bool:
    """`xyz` is sorted by tile, row-major, and `starts` gives each tile's first point."""
    centres, normals, spreads = discs
    visible = np.ones(len(xyz), np.bool_)
    for disc in range(len(centres)):
        cx, cy, cz = centres[disc]
        radius = _RADIUS_PER_SPREAD * spreads[disc]
        if radius > _LARGEST_RADIUS or cz <= radius:
            continue
        nx, ny, nz = normals[disc]
        offset = nx * cx + ny * cy + nz * cz
        if offset < 0:
            nx, ny, nz, offset = -nx, -ny, -nz, -offset
        left, right = _tile_span(to_tiles[0], cx, cy, cz, radius)
        top, bottom = _tile_span(to_tiles[1], cx, cy, cz, radius)
        for row in range(top, bottom):
            for point in range(starts[row * _TILES + left], starts[row * _TILES + right]):
                x, y, z = xyz[point, 0], xyz[point, 1], xyz[point, 2]
                height = nx * x + ny * y + nz * z
                if visible[point] and height > offset + _MIN_GAP:
                    share = offset / height  # of the ray, where it crosses the plane
                    missed_by = (share * x - cx) ** 2 + (share * y - cy) ** 2 + (share * z - cz) ** 2
                    apart = (x - cx) ** 2 + (y - cy) ** 2 + (z - cz) ** 2
                    visible[point] = missed_by > radius**2 or apart < (_OWN_SURFACE * radius) ** 2
    return visible


@numba.njit(cache=True, nogil=True)
def _tile_span(axis: Float64, x: float, y: float, z: float, radius: float) -> tuple[int, int]:
    """The first and end tile, along one axis of the image, that a ball may cover."""
    off_centre = (axis[0] * x + axis[1] * y) / z
    reach = radius * np.sqrt(axis[0] ** 2 + axis[1] ** 2 + off_centre**2) / (z - radius)
    middle = off_centre + axis[2]
    return int(min(max(middle - reach, 0), _TILES)), int(min(max(middle + reach + 1, 0), _TILES))
