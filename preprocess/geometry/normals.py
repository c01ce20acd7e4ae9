"""Local planes of a dense cloud. Every result depends on the set of points alone, never on their order."""

from typing import NamedTuple

import numba
import numpy as np

from preprocess.arrays import Float32, Float64, Int32
from preprocess.geometry.nearest import nearest_neighbours
from preprocess.geometry.voxels import voxelize

_CELL = 0.02  # metres; averaging over a cell calms the scanner's noise and evens out the density
_NEIGHBOURS = 16


class Planes(NamedTuple):
    centres: Float64  # [N, 3] of each point and its neighbours
    normals: Float64  # [N, 3] unit, of either sign
    spreads: Float64  # [N] root-mean-square distance from the centre


def estimate_normals(xyz: Float32) -> Float32:
    """[N, 3] unit normals that face the middle of the cloud's box; zero where a point is not finite."""
    normals = np.zeros(xyz.shape, np.float32)
    finite = np.isfinite(xyz).all(axis=1)
    if finite.any():
        voxels = voxelize(xyz[finite], _CELL, 1)
        means = voxels.levels[0].centroids
        fitted = fit_planes(means, _NEIGHBOURS).normals
        inwards = (means.min(axis=0) + means.max(axis=0)) / 2 - means
        fitted[(fitted * inwards).sum(axis=1) < 0] *= -1
        normals[finite] = fitted.astype(np.float32)[voxels.point_to_voxel]
    return normals


def fit_planes(xyz: Float32, neighbours: int) -> Planes:
    """The least-squares plane through each point and its nearest others."""
    return Planes(*_fit(xyz.astype(np.float64), nearest_neighbours(xyz, neighbours)))


@numba.njit(cache=True, nogil=True)
def _fit(xyz: Float64, neighbours: Int32) -> tuple[Float64, Float64, Float64]:
    centres, normals, spreads = np.empty_like(xyz), np.empty_like(xyz), np.empty(len(xyz))
    for point in range(len(xyz)):
        count = 1
        x = y = z = xx = yy = zz = xy = xz = yz = 0.0
        for other in neighbours[point]:
            if other < 0:
                break
            dx = xyz[other, 0] - xyz[point, 0]
            dy = xyz[other, 1] - xyz[point, 1]
            dz = xyz[other, 2] - xyz[point, 2]
            count += 1
            x, y, z = x + dx, y + dy, z + dz
            xx, yy, zz = xx + dx * dx, yy + dy * dy, zz + dz * dz
            xy, xz, yz = xy + dx * dy, xz + dx * dz, yz + dy * dz
        x, y, z = x / count, y / count, z / count
        xx, yy, zz = xx / count - x * x, yy / count - y * y, zz / count - z * z
        xy, xz, yz = xy / count - x * y, xz / count - x * z, yz / count - y * z
        centres[point] = xyz[point, 0] + x, xyz[point, 1] + y, xyz[point, 2] + z
        normals[point] = _least_eigenvector(xx, yy, zz, xy, xz, yz)
        spreads[point] = np.sqrt(max(xx + yy + zz, 0.0))
    return centres, normals, spreads


@numba.njit(cache=True, nogil=True)
def _least_eigenvector(
    xx: float, yy: float, zz: float, xy: float, xz: float, yz: float
) -> tuple[float, float, float]:
    """Of a symmetric matrix, by the trigonometric roots of its cubic. Up, if the points span no plane."""
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    scale = np.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    best, longest = (0.0, 0.0, 1.0), 1e-12 * scale**4
    if scale < 1e-12:
        return best
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    angle = np.arccos(min(max(determinant / (2 * scale**3), -1.0), 1.0)) / 3
    least = 2 * scale * np.cos(angle + 2 * np.pi / 3)
    xx, yy, zz = xx - least, yy - least, zz - least
    # The cross product of any two rows is now the eigenvector; the longest is the most accurate.
    for x, y, z in (
        (xy * yz - xz * yy, xz * xy - xx * yz, xx * yy - xy * xy),
        (xy * zz - xz * yz, xz * xz - xx * zz, xx * yz - xy * xz),
        (yy * zz - yz * yz, yz * xz - xy * zz, xy * yz - yy * xz),
    ):
        squared = x * x + y * y + z * z
        if squared > longest:
            length = np.sqrt(squared)
            best, longest = (x / length, y / length, z / length), squared
    return best
