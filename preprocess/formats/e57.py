"""E57: every scan of a file, moved by its pose. The format has no field for labels."""

from pathlib import Path
from typing import Any

import numpy as np

from preprocess.arrays import Array, Float64
from preprocess.capture import COLOUR, NORMAL
from preprocess.formats.columns import INTENSITY, canonical_names
from preprocess.formats.point_file import BLOCK, Added, PointFile, Stated, blocks, check_count, damaged

_CARTESIAN = ("cartesianx", "cartesiany", "cartesianz", "cartesianinvalidstate")
_SPHERICAL = ("sphericalrange", "sphericalazimuth", "sphericalelevation", "sphericalinvalidstate")
_INVALID = {
    "isintensityinvalid": (INTENSITY,),
    "iscolorinvalid": COLOUR,
    "istimestampinvalid": ("timestamp",),
}


def read_e57(path: Path) -> PointFile:
    from pye57 import E57, libe57

    try:
        with E57(str(path)) as file:
            scans = [file.data3d[number] for number in range(file.scan_count)]
            counts = [scan["points"].childCount() for scan in scans]
            check_count(sum(counts), path)
            xyz, parts, sensors = np.empty((sum(counts), 3)), [], []
            for scan, count, stop in zip(scans, counts, np.cumsum(counts), strict=True):
                if count:
                    parts.append((count, _columns(file.image_file, scan["points"], path)))
                    sensors.append(_place(scan, parts[-1][1], xyz[stop - count : stop]))
    except (libe57.E57Exception, KeyError):
        raise damaged(path, "E57") from None
    fields = {
        name: np.concatenate([part.pop(name) if name in part else _absent(count) for count, part in parts])
        for name in dict.fromkeys(name for _, part in parts for name in part)
    }
    stated = Stated(None, 1.0, 1.0, sensors[0] if len(sensors) == 1 else None)
    return PointFile(path, xyz, fields, f"{path.stem}.labels", _save, stated)


def _columns(image_file: Any, points: Any, path: Path) -> dict[str, Array]:
    """pye57's own reading drops invalid points, knows few fields and fails on 16-bit colours."""
    from pye57 import libe57
    from pye57.utils import get_fields

    prototype, count = libe57.StructureNode(points.prototype()), points.childCount()
    types = {name: _stored_type(prototype[name]) for name in get_fields(prototype)}
    columns = {name: np.empty(count, dtype) for name, dtype in types.items() if dtype is not None}
    block, buffers = np.empty((len(columns), min(count, BLOCK))), libe57.VectorSourceDestBuffer()
    for name, values in zip(columns, block, strict=True):
        buffers.append(libe57.SourceDestBuffer(image_file, name, values, len(values), True, True))
    reader, done = points.reader(buffers), 0
    while read := reader.read():
        for column, values in zip(columns.values(), block, strict=True):
            column[done : done + read] = values[:read]
        done += read
    reader.close()
    if done != count:
        raise damaged(path, "E57")
    # An extension's fields have a prefix, as in nor:normalX.
    names = canonical_names([name.rpartition(":")[2] for name in columns], path)
    named = dict(zip(names, columns.values(), strict=True))
    for flag, flagged in _INVALID.items():
        if (invalid := named.pop(flag, np.zeros(0)) != 0).any():
            named |= {name: np.where(invalid, _absent(1), named[name]) for name in flagged if name in named}
    return named


def _stored_type(node: Any) -> np.dtype | None:
    from pye57 import libe57

    if isinstance(node, libe57.IntegerNode):
        # A signed type holds n if it holds -n - 1.
        low, high = node.minimum(), node.maximum()
        return np.min_scalar_type(high if low >= 0 else min(low, -high - 1))
    if isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE:
        return np.dtype(np.float32)
    return np.dtype(np.float64) if isinstance(node, libe57.FloatNode | libe57.ScaledIntegerNode) else None


def _place(scan: Any, columns: dict[str, Array], xyz: Float64) -> tuple[float, float, float] | None:
    """Moves a scan's coordinates from `columns` to `xyz`, turns its normals, and returns its sensor."""
    from pye57 import E57
    from pye57.utils import convert_spherical_to_cartesian

    rotation, translation = (
        _pose(scan, "rotation", "wxyz", (1, 0, 0, 0)),
        _pose(scan, "translation", "xyz", (0, 0, 0)),
    )
    is_spherical = _CARTESIAN[0] not in columns
    *axes, state = _SPHERICAL if is_spherical else _CARTESIAN
    for rows in blocks(len(xyz)):
        local = np.stack([columns[axis][rows] for axis in axes], axis=1, dtype=np.float64)
        local = convert_spherical_to_cartesian(local) if is_spherical else local
        xyz[rows] = E57.to_global(local, rotation, translation)
    if state in columns:
        xyz[columns[state] != 0] = np.nan
    for name in (*_CARTESIAN, *_SPHERICAL):
        columns.pop(name, None)
    if set(NORMAL) <= set(columns):
        normals = np.column_stack([columns[name] for name in NORMAL])
        turned = E57.to_global(normals, rotation, np.zeros(3)).astype(np.result_type(np.float32, normals))
        columns |= zip(NORMAL, turned.T, strict=True)
    # Writers give a merged cloud a pose of zero, which says nothing of a sensor.
    x, y, z = translation.tolist()
    return (x, y, z) if is_spherical or translation.any() else None


def _pose(scan: Any, part: str, names: str, default: tuple[int, ...]) -> Float64:
    """By name, since the format leaves their order open."""
    stated = scan.isDefined("pose") and scan["pose"].isDefined(part)
    return np.array([scan["pose"][part][name].value() for name in names] if stated else default, np.float64)


def _absent(count: int) -> Array:
    return np.full(count, np.nan, np.float32)


def _save(labels: Array, _: Added, draft: Path) -> None:
    with draft.open("w", encoding="ascii") as file:
        for rows in blocks(len(labels)):
            file.write("\n".join(map(str, labels[rows].tolist())) + "\n")
