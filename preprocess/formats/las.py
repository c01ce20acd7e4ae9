"""LAS and LAZ, read block by block."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from preprocess.arrays import Array, Float64
from preprocess.capture import COLOUR
from preprocess.formats.columns import INTENSITY, NIR, RETURNS, SKIPPED, XYZ, canonical_names, numbered
from preprocess.formats.las_crs import stated_by_las
from preprocess.formats.las_dimensions import Dimension, read_dimensions
from preprocess.formats.las_label import las_room
from preprocess.formats.las_layout import Layout, point_blocks, read_layout
from preprocess.formats.las_writer import save_las
from preprocess.formats.point_file import LABEL, PointFile, copy_of

_AXES, _CLASSIFICATION, _WITHHELD = ("X", "Y", "Z"), "classification", "withheld"
_USUAL = (INTENSITY, *COLOUR, NIR, *RETURNS, _CLASSIFICATION, _WITHHELD)


class _Fields(Mapping[str, Array]):
    """A dimension that was not decoded with the coordinates is read when it is first asked for."""

    def __init__(self, layout: Layout, named: dict[str, Dimension], decoded: dict[Dimension, Array]) -> None:
        self._layout, self._named, self._decoded = layout, named, decoded

    def __getitem__(self, name: str) -> Array:
        dimension = self._named[name]
        if dimension not in self._decoded:
            self._decoded |= _decode(self._layout, [dimension])[1]
        return self._decoded[dimension]

    def __contains__(self, name: object) -> bool:
        return name in self._named

    def __iter__(self) -> Iterator[str]:
        return iter(self._named)

    def __len__(self) -> int:
        return len(self._named)


def read_las(path: Path) -> PointFile:
    layout = read_layout(path)
    dimensions = read_dimensions(layout)
    standard = {name: one for name, one in dimensions.standard.items() if name not in _AXES}
    extra = dimensions.extra
    meaning = {one: canonical_names([one.name], path)[0] for one in (*standard.values(), *extra)}
    rivals = {one: [other for other in extra if meaning[other] == meaning[one]] for one in standard.values()}
    wanted = [one for name, one in standard.items() if name in _USUAL or rivals[one]]
    xyz, decoded = _decode(layout, wanted + extra, [dimensions.standard[axis] for axis in _AXES])
    # The format forces its own dimensions on a file. One that nobody filled gives way to its namesake.
    kept = [
        one
        for one, others in rivals.items()
        if all(_is_blank(decoded[other]) for other in others) or not _is_blank(decoded[one])
    ] + extra
    names = canonical_names(numbered([*XYZ, *(one.name for one in kept)]), path)[len(XYZ) :]
    named = {name: one for name, one in zip(names, kept, strict=True) if name not in SKIPPED}
    return PointFile(
        path,
        xyz,
        _Fields(layout, named, decoded),
        path.name,
        partial(save_las, layout, dimensions, named[LABEL]) if layout.count else copy_of(path),
        stated_by_las(layout),
        decoded[standard[_WITHHELD]].view(np.bool_),
        decoded[standard[_CLASSIFICATION]],
        room=las_room(layout, dimensions),
    )


def read_las_corners(path: Path) -> PointFile | None:
    """The two corners of the header's box. None if its writer did not fill them in."""
    layout = read_layout(path)
    corners = np.array(layout.corners)
    if not (layout.count and np.isfinite(corners).all() and (corners[0] < corners[1])[:2].all()):
        return None
    return PointFile(path, corners, {}, path.name, copy_of(path), stated_by_las(layout))


def _decode(
    layout: Layout, dimensions: Sequence[Dimension], axes: Sequence[Dimension] = ()
) -> tuple[Float64, dict[Dimension, Array]]:
    """Coordinates [N, len(axes)], and each dimension's values."""
    xyz = np.empty((layout.count, len(axes)))
    columns = {one: np.empty(layout.count, one.dtype) for one in dimensions}
    for rows, records in point_blocks(layout):
        for number, axis in enumerate(axes):
            xyz[rows, number] = axis.stored(records) * layout.scales[number] + layout.offsets[number]
        for one, column in columns.items():
            column[rows] = one.stored(records)
    return xyz, {one: one.meant(columns.pop(one)) for one in dimensions}


def _is_blank(values: Array) -> bool:
    return not len(values) or not np.fmin.reduce(values) < np.fmax.reduce(values)
