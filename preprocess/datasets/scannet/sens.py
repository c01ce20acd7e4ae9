"""ScanNet's .sens recordings. They run to gigabytes, so only the frames that are asked for are read."""

import os
import struct
import zlib
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from preprocess.arrays import Array, Float64
from preprocess.cache.inventory import open_raw
from preprocess.datasets.room_views import DepthSource, View, candidates, check_intrinsics
from preprocess.datasets.scannet.frames import camera_at, pixel_intrinsics
from preprocess.errors import InputError
from preprocess.geometry.projection import is_rigid

_VERSION = 4
_START = struct.Struct("<IQ")  # version, length of the sensor's name
# Four matrices; colour and depth codecs; colour and depth sizes; depth units a metre; frames
_HEADER = struct.Struct("<256s2i4IfQ")
_FRAME = struct.Struct("<64s16x2Q")  # pose, two timestamps, bytes of colour and of depth
_COLOUR_CODECS = (1, 2)  # PNG, JPEG
_ZLIB_DEPTH = 1


class _Header(NamedTuple):
    colour_intrinsics: Float64
    colour_size: tuple[int, int]
    depth_intrinsics: Float64
    depth_size: tuple[int, int]
    depth_units: float
    frames: int


class _Frame(NamedTuple):
    number: int
    pose: Float64
    start: int
    colour_bytes: int
    depth_bytes: int


def check_sens(path: Path) -> None:
    with open_raw(path) as file:
        _read_header(file, path)


def sens_views(path: Path, count: int) -> list[View]:
    """The frames among which `count` are chosen."""
    frames = []
    with open_raw(path) as file:
        header = _read_header(file, path)
        for number in range(header.frames):
            matrix, colour_bytes, depth_bytes = _FRAME.unpack(_take(file, _FRAME.size, path))
            _check_remaining(file, colour_bytes + depth_bytes, path)
            pose = np.frombuffer(matrix, "<f4").reshape(4, 4).astype(np.float64)
            if colour_bytes and is_rigid(pose):
                frames.append(_Frame(number, pose, file.tell(), colour_bytes, depth_bytes))
            file.seek(colour_bytes + depth_bytes, os.SEEK_CUR)
    return [_view(path, header, frame) for frame in candidates(frames, count)]


def _read_header(file: BinaryIO, path: Path) -> _Header:
    version, name_bytes = _START.unpack(_take(file, _START.size, path))
    if version != _VERSION:
        raise InputError(f"{path} is not a .sens file of version {_VERSION}. Download it again.")
    _check_remaining(file, name_bytes, path)
    file.seek(name_bytes, os.SEEK_CUR)
    matrices, colour_codec, depth_codec, *sizes, units, frames = _HEADER.unpack(
        _take(file, _HEADER.size, path)
    )
    if colour_codec not in _COLOUR_CODECS or depth_codec != _ZLIB_DEPTH or not units > 0:
        raise InputError(
            f"{path} does not hold JPEG or PNG colour with zlib depth. Export its frames to color/, depth/, "
            "pose/ and intrinsic/ with ScanNet's SensReader, and move it away."
        )
    _check_remaining(file, frames * _FRAME.size, path)
    colour, _, depth, _ = map(pixel_intrinsics, np.frombuffer(matrices, "<f4").reshape(4, 4, 4))
    header = _Header(colour, (sizes[0], sizes[1]), depth, (sizes[2], sizes[3]), units, frames)
    check_intrinsics(colour, header.colour_size, path)
    check_intrinsics(depth, header.depth_size, path)
    return header


def _view(path: Path, header: _Header, frame: _Frame) -> View:
    depth = DepthSource(
        partial(_read_depth, path, header, frame), header.depth_intrinsics, header.depth_units
    )
    return View(
        camera_at(frame.pose, header.colour_intrinsics, header.colour_size),
        f"{path}, frame {frame.number},",
        partial(_read_span, path, frame.start, frame.colour_bytes),
        depth if frame.depth_bytes else None,
    )


def _read_depth(path: Path, header: _Header, frame: _Frame) -> Array:
    packed = _read_span(path, frame.start + frame.colour_bytes, frame.depth_bytes)
    try:
        return np.frombuffer(zlib.decompress(packed), "<u2").reshape(header.depth_size[::-1])
    except (zlib.error, ValueError):
        raise InputError(f"{path}, frame {frame.number}, has damaged depth. Download it again.") from None


def _read_span(path: Path, start: int, length: int) -> bytes:
    with open_raw(path) as file:
        file.seek(start)
        return _take(file, length, path)


def _take(file: BinaryIO, length: int, path: Path) -> bytes:
    _check_remaining(file, length, path)
    return file.read(length)


def _check_remaining(file: BinaryIO, length: int, path: Path) -> None:
    if file.tell() + length > os.fstat(file.fileno()).st_size:
        raise InputError(f"{path} is truncated. Download it again.")
