"""Point files of any supported format, and arrays as a frame for the stages."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from preprocess.arrays import Array, Float32, Float64
from preprocess.cache.inventory import open_raw
from preprocess.datasets.base import IGNORED, Capture, Kind, Photo
from preprocess.errors import InputError
from preprocess.formats.e57 import read_e57
from preprocess.formats.las import read_las
from preprocess.formats.layout import CLOUD_SUFFIXES, TEXT_SUFFIXES
from preprocess.formats.npy import read_npy
from preprocess.formats.pcd import read_pcd
from preprocess.formats.ply import read_ply
from preprocess.formats.point_file import PointFile, blocks
from preprocess.formats.pointcept import COORDINATES, read_pointcept
from preprocess.formats.scan_bin import read_bin
from preprocess.formats.table import read_text

__all__ = ["PointFile", "read_points", "to_capture"]

_NAMED: dict[str, Callable[[Path], PointFile]] = {
    ".las": read_las,
    ".laz": read_las,
    ".e57": read_e57,
    ".ply": read_ply,
    ".pcd": read_pcd,
}
_MAYBE_UNNAMED: dict[str, Callable[[Path, Sequence[str] | None], PointFile]] = {
    ".bin": read_bin,
    ".npy": read_npy,
    **dict.fromkeys(TEXT_SUFFIXES, read_text),
}
_HELD_WHOLE, _BYTE_LIMIT = (".ply", ".pcd", *TEXT_SUFFIXES), 8 * 10**9


def read_points(path: Path, columns: Sequence[str] | None = None) -> PointFile:
    """What the file holds, as stored. `columns` names those of a file that names none."""
    suffix = path.suffix.lower()
    if suffix not in CLOUD_SUFFIXES:
        raise InputError(f"{path} is not a known kind of point file. Use one of {', '.join(CLOUD_SUFFIXES)}.")
    with open_raw(path):
        size = path.stat().st_size
    if not size:
        raise InputError(f"{path} is empty. Export it again, or remove it.")
    if size > _BYTE_LIMIT and suffix in _HELD_WHOLE:
        raise InputError(f"{path} is larger than {_BYTE_LIMIT // 10**9} GB. Split it, or convert it to LAS.")
    if path.name == COORDINATES:
        return read_pointcept(path)
    return _NAMED[suffix](path) if suffix in _NAMED else _MAYBE_UNNAMED[suffix](path, columns)


def to_capture(
    xyz: Array,
    features: Float32,
    *,
    kind: Kind,
    photos: Sequence[Photo] = (),
    classes: Array | None = None,
    source: Path,
) -> Capture:
    """A room is moved near the origin, with its cameras, so that float32 keeps its detail."""
    offset = _middle(xyz) if kind == "room" else np.zeros(3)
    points = np.empty((len(xyz), 3 + features.shape[1]), np.float32)
    with np.errstate(over="ignore"):
        for rows in blocks(len(xyz)):
            points[rows, :3] = xyz[rows] - offset
    points[:, 3:] = features
    classes = np.full(len(xyz), IGNORED, np.int16) if classes is None else classes
    moved = tuple(replace(photo, camera=photo.camera.for_origin(offset)) for photo in photos)
    return Capture(points, classes, moved, source, kind, tuple(offset.tolist()))


def _middle(xyz: Array) -> Float64:
    """The median, in whole metres so that subtracting it rounds nothing."""
    middle = np.zeros(3)
    for axis, values in enumerate(xyz.T):
        if len(finite := values[np.isfinite(values)]):
            finite.partition(len(finite) // 2)
            middle[axis] = np.round(finite[len(finite) // 2])
    return middle
