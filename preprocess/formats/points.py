"""Point files of any supported format."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from preprocess.cache.inventory import open_raw, read_raw
from preprocess.errors import InputError
from preprocess.formats.e57 import read_e57
from preprocess.formats.las import read_las, read_las_corners
from preprocess.formats.layout import CLOUD_SUFFIXES, PROJECTION, TEXT_SUFFIXES
from preprocess.formats.npy import read_npy
from preprocess.formats.pcd import read_pcd
from preprocess.formats.ply import read_ply
from preprocess.formats.point_file import PointFile
from preprocess.formats.pointcept import COORDINATES, read_pointcept
from preprocess.formats.scan_bin import read_bin
from preprocess.formats.table import read_text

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
    file = _NAMED[suffix](path) if suffix in _NAMED else _MAYBE_UNNAMED[suffix](path, columns)
    return _with_projection(file)


def read_outline(path: Path, columns: Sequence[str] | None = None) -> PointFile:
    """Points with the same box as the file's: two from its header if that has them, or else all."""
    corners = read_las_corners(path) if _NAMED.get(path.suffix.lower()) is read_las else None
    return _with_projection(corners) if corners else read_points(path, columns)


def _with_projection(file: PointFile) -> PointFile:
    if file.stated.crs or file.stated.horizontal_unit:
        return file
    sidecars = (file.path.with_suffix(suffix) for suffix in (PROJECTION, PROJECTION.upper()))
    if not (path := next(filter(Path.is_file, sidecars), None)):
        return file
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        crs = CRS.from_wkt(read_raw(path).decode("utf-8-sig", errors="replace"))
    except CRSError:
        raise InputError(f"{path} is not a CRS in WKT. Export it again, or remove it.") from None
    return replace(file, stated=replace(file.stated, crs=crs))
