"""KITTI's calib.txt: lines of `KEY: 12 numbers`, each a row-major 3x4 matrix."""

import re
from pathlib import Path

import numpy as np

from preprocess.arrays import Float64
from preprocess.errors import InputError
from preprocess.geometry.projection import Camera

_REMEDY = (
    "Use the calib.txt of KITTI's odometry calibration archive (data_odometry_calib.zip); "
    "the one in the image archives lacks Tr."
)


def read_camera(path: Path, size: tuple[int, int]) -> Camera:
    return parse_camera(path.read_bytes(), path, size)


def parse_camera(content: bytes, path: Path, size: tuple[int, int]) -> Camera:
    """The left colour camera: (uw, vw, w) = P2 · Tr · (x, y, z, 1)."""
    text = content.decode("utf-8-sig", errors="replace")
    projection, lidar_to_reference = (_matrix(text, key, path) for key in ("P2", "Tr"))
    intrinsics, rotation = projection[:, :3], lidar_to_reference[:, :3]
    if np.tril(intrinsics, -1).any() or intrinsics[2, 2] != 1 or not (np.diag(intrinsics) > 0).all():
        raise InputError(f"{path}: P2 is not the matrix of a rectified pinhole camera. {_REMEDY}")
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-2):
        raise InputError(f"{path}: Tr is not a rotation and a translation. {_REMEDY}")
    # P2's last column holds this camera's offset from the reference camera, in pixel units.
    lidar_to_reference[:, 3] += np.linalg.solve(intrinsics, projection[:, 3])
    return Camera(intrinsics, lidar_to_reference, size)


def _matrix(text: str, key: str, path: Path) -> Float64:
    lines = [re.findall(r"[^\s,;:=]+", line) for line in text.splitlines()]
    found = {tuple(fields[1:]) for fields in lines if fields and fields[0].lower() == key.lower()}
    if len(found) != 1:
        raise InputError(f"{path} has {'differing lines' if found else 'no line'} for {key}. {_REMEDY}")
    try:
        return np.asarray_chkfinite(found.pop(), np.float64).reshape(3, 4)
    except ValueError:
        raise InputError(f"{path}: {key} must hold 12 numbers with decimal points. {_REMEDY}") from None
