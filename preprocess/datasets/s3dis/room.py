"""The text files of an S3DIS room: one for each object, and its area's alignment angles."""

import logging
import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from preprocess.arrays import Array, Float32, Float64
from preprocess.cache.inventory import read_raw
from preprocess.errors import InputError
from preprocess.formats.text_table import read_table

_log = logging.getLogger(__name__)
CLASSES = (
    *("ceiling", "floor", "wall", "beam", "column", "window", "door"),
    *("table", "chair", "sofa", "bookcase", "board", "clutter"),
)
_COLUMNS = 6
_FARTHEST = 10_000  # metres
_TEXT = b"\t\n\r" + bytes(range(32, 127))
_STRAY = re.compile(rb"[^\t\n\r -~]+")
_STRAY_BETWEEN_NUMBERS = re.compile(rb"(?<=\d)" + _STRAY.pattern + rb"(?=[-\d])")
_STRAY_AMONG_ZEROS = re.compile(rb"(\.0*)" + _STRAY.pattern + rb"(?=0*(\s|$))")


def class_of(path: Path) -> int:
    name = path.stem.partition("_")[0]
    if name not in (*CLASSES, "stairs"):
        raise InputError(f"{path} is not named after a class, as wall_1.txt is. Rename it or move it away.")
    return CLASSES.index("clutter" if name == "stairs" else name)


def read_objects(digests: Mapping[Path, str]) -> tuple[Float32, Array]:
    """Rows [N, 6] of x, y, z and colour in [0, 1], and int16 classes [N], by the files' names."""
    paths, tables = sorted(digests), []
    for path in paths:
        table = read_table(_mended(read_raw(path, digests[path]), path), path, _COLUMNS)
        if ((table[:, 3:] < 0) | (table[:, 3:] > 255)).any() or (np.abs(table[:, :3]) > _FARTHEST).any():
            raise InputError(f"{path} is not x y z in metres and r g b up to 255. Download it again.")
        table[:, 3:] /= 255
        tables.append(table)
    classes = np.array([class_of(path) for path in paths], np.int16)
    return np.concatenate(tables), np.repeat(classes, [len(table) for table in tables])


def alignment_angle(content: bytes, path: Path, room: str) -> float:
    """Degrees. Turning the room by minus this angle aligns it."""
    line = re.search(rb"^%b[ \t]+(-?\d+(\.\d*)?)\s*$" % re.escape(room.encode()), content, re.MULTILINE)
    if line is None:
        raise InputError(f"{path} gives no angle for {room}. Download it again, or add the line `{room} 0`.")
    return float(line[1])


def turn_about_middle(xyz: Float32, degrees: float) -> Float64:
    """[4, 4] about the vertical through the middle of the points' box."""
    middle = (np.nanmin(xyz[:, :2], axis=0).astype(np.float64) + np.nanmax(xyz[:, :2], axis=0)) / 2
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.eye(4)
    turn[:2, :2] = [[cos, -sin], [sin, cos]]
    turn[:2, 3] = middle - turn[:2, :2] @ middle
    return turn


def _mended(content: bytes, path: Path) -> bytes:
    """The download has stray bytes in place of a space or a fraction's zero. Other damage must fail."""
    if not content.translate(None, _TEXT):
        return content
    lines = content.removeprefix(BOM_UTF8).splitlines()
    for number, line in enumerate(lines):
        if _STRAY.search(line):
            mended = _STRAY_BETWEEN_NUMBERS.sub(b" ", _STRAY_AMONG_ZEROS.sub(rb"\g<1>0", line))
            if len(mended.split()) == _COLUMNS and not _STRAY.search(mended):
                _log.warning(
                    "%s, line %d: %a is read as %a.",
                    path,
                    number + 1,
                    line.decode("latin-1"),
                    mended.decode(),
                )
                lines[number] = mended
    return b"\n".join(lines)
