"""KITTI's calibration files: lines of `KEY: numbers`, each a row-major matrix."""

import re
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

import numpy as np

from preprocess.arrays import Float64
from preprocess.errors import InputError
from preprocess.geometry.projection import Camera


class _Kind(NamedTuple):
    """The keys of one kind of file."""

    projection: str
    rectification: str | None
    lidar_to_reference: tuple[str, ...]  # side by side, they are 3x4
    remedy: str

    @property
    def keys(self) -> list[str]:
        return [key for key in (self.projection, self.rectification, *self.lidar_to_reference) if key]


_ODOMETRY = _Kind(
    "P2",
    None,
    ("Tr",),
    "Use the calib.txt of KITTI's odometry calibration archive (data_odometry_calib.zip); "
    "the one in the image archives lacks Tr.",
)
_OBJECT = _Kind("P2", "R0_rect", ("Tr_velo_to_cam",), "Use the frame's file of data_object_calib.zip.")
_TRACKING = _Kind("P2", "R_rect", ("Tr_velo_cam",), "Use the sequence's file of data_tracking_calib.zip.")
_RAW = _Kind(
    "P_rect_02",
    "R_rect_00",
    ("R", "T"),
    "Use the day's calib_cam_to_cam.txt, with its calib_velo_to_cam.txt beside it.",
)


def read_camera(path: Path, size: tuple[int, int]) -> Camera:
    return parse_camera(path.read_bytes(), path, size)


def parse_camera(content: bytes, path: Path, size: tuple[int, int]) -> Camera:
    """The left colour camera: (uw, vw, w) = P2 · R0_rect · Tr · (x, y, z, 1).

    For the raw recordings, `content` is calib_cam_to_cam.txt and calib_velo_to_cam.txt, one after the other.
    """
    lines: dict[str, set[tuple[str, ...]]] = {}
    for line in content.decode("utf-8-sig", errors="replace").splitlines():
        if words := re.findall(r"[^\s,;:=\ufeff]+", line):
            lines.setdefault(words[0].lower(), set()).add(tuple(words[1:]))
    # The odometry's Tr is rectified already, so it comes first.
    kind = max((_ODOMETRY, _OBJECT, _TRACKING, _RAW), key=lambda one: _share_found(one, lines))

    def matrix(key: str, columns: int) -> Float64:
        found = lines.get(key.lower(), set())
        if len(found) != 1:
            raise InputError(
                f"{path} has {'differing lines' if found else 'no line'} for {key}. {kind.remedy}"
            )
        try:
            return np.asarray_chkfinite(min(found), np.float64).reshape(3, columns)
        except ValueError:
            raise InputError(
                f"{path}: {key} must hold {3 * columns} numbers with decimal points. {kind.remedy}"
            ) from None

    projection = matrix(kind.projection, 4)
    widths = (4,) if len(kind.lidar_to_reference) == 1 else (3, 1)
    lidar_to_camera = np.hstack(list(map(matrix, kind.lidar_to_reference, widths)))
    if kind.rectification:
        lidar_to_camera = matrix(kind.rectification, 3) @ lidar_to_camera
    intrinsics, rotation = projection[:, :3], lidar_to_camera[:, :3]
    if np.tril(intrinsics, -1).any() or intrinsics[2, 2] != 1 or not (np.diag(intrinsics) > 0).all():
        raise InputError(
            f"{path}: {kind.projection} is not the matrix of a rectified pinhole camera. {kind.remedy}"
        )
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-2):
        raise InputError(
            f"{path}: {' · '.join(kind.keys[1:])} is not a rotation and a translation. {kind.remedy}"
        )
    # The projection's last column holds this camera's offset from the reference camera, in pixel units.
    lidar_to_camera[:, 3] += np.linalg.solve(intrinsics, projection[:, 3])
    return Camera(intrinsics, lidar_to_camera, size)


def _share_found(kind: _Kind, lines: Container[str]) -> float:
    return sum(key.lower() in lines for key in kind.keys) / len(kind.keys)
