"""Which named columns are the coordinates, and what their names say about units."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from preprocess.arrays import Array
from preprocess.errors import InputError
from preprocess.formats.columns import SKIPPED, canonical_names
from preprocess.formats.point_file import Stated

# Names and units are compared in letters and digits alone. The earliest spelling that a file has wins.
_FORMS = ("{}", "{}coord", "{}coordinate", "coord{}", "pos{}", "{}pos", "position{}", "point{}")
_GEOGRAPHIC = (("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat"))
_HORIZONTAL = (
    *((form.format("x"), form.format("y")) for form in _FORMS),
    *(("points0", "points1"), ("easting", "northing"), ("east", "north")),
    *_GEOGRAPHIC,
    ("e", "n"),
)
_VERTICAL = (
    *(form.format("z") for form in _FORMS),
    *("points2", "elevation", "elev", "height", "altitude", "alt", "h"),
)
_STEMS = {*_VERTICAL, *(stem for pair in _HORIZONTAL for stem in pair)}
_PREFIXES = {
    "": ("", 1.0),
    "k": ("kilo", 1e3),
    "d": ("deci", 0.1),
    "c": ("centi", 0.01),
    "m": ("milli", 1e-3),
}
_METRES_IN = {
    **{
        spelling: metres
        for short, (long, metres) in _PREFIXES.items()
        for spelling in (f"{short}m", *(long + word for word in ("metre", "metres", "meter", "meters")))
    },
    **dict.fromkeys(("ft", "foot", "feet", "ift", "intlft", "internationalfeet"), 0.3048),
    **dict.fromkeys(
        ("usft", "ftus", "sft", "usfoot", "usfeet", "ussurveyft", "ussurveyfoot", "ussurveyfeet"), 1200 / 3937
    ),
    **dict.fromkeys(("in", "inch", "inches"), 0.0254),
    **dict.fromkeys(("yd", "yard", "yards"), 0.9144),
}
_DEGREES = ("deg", "degree", "degrees", "dd", "decimaldegrees")


def coordinate_columns(names: Sequence[str]) -> list[int] | None:
    """Those of x, y and z."""
    stems = [_stem_and_unit(name)[0] for name in names]
    pair = next((pair for pair in _HORIZONTAL if set(pair) <= set(stems)), None)
    height = next((stem for stem in _VERTICAL if stem in stems), None)
    return [stems.index(stem) for stem in (*pair, height)] if pair and height else None


def is_coordinate(name: str) -> bool:
    return _stem_and_unit(name)[0] in _STEMS


def split_columns(columns: Sequence[tuple[str, Array]], path: Path) -> tuple[Array, dict[str, Array], Stated]:
    """Coordinates [N, 3], the other columns by their canonical names, and the units that the names state."""
    axes, fields, stated = _sorted_out(columns, path)
    values = [columns[axis][1] for axis in axes]
    return np.stack(values, axis=1, dtype=np.result_type(np.float32, *values)), fields, stated


def split_table(table: Array, names: Sequence[str], path: Path) -> tuple[Array, dict[str, Array], Stated]:
    """The same for [N, C]. Coordinates that come first stay a view, so a mapped file is not loaded."""
    axes, fields, stated = _sorted_out(list(zip(names, table.T, strict=True)), path)
    xyz = table[:, :3] if axes == [0, 1, 2] else table[:, axes]
    return xyz.astype(np.result_type(np.float32, table), copy=False), fields, stated


def _sorted_out(
    columns: Sequence[tuple[str, Array]], path: Path
) -> tuple[list[int], dict[str, Array], Stated]:
    names = [name for name, _ in columns]
    axes = coordinate_columns(names)
    if axes is None or any(names.count(names[axis]) > 1 for axis in axes):
        raise InputError(
            f"{path} has the fields {', '.join(names)}. Name its coordinates x, y and z, once each."
        )
    fields = {
        name: columns[column][1]
        for column, name in enumerate(canonical_names(names, path))
        if column not in axes and name not in SKIPPED
    }
    return axes, fields, _stated_by([names[axis] for axis in axes], path)


def _stated_by(names: Sequence[str], path: Path) -> Stated:
    """From the names of x, y and z."""
    stems, units = zip(*map(_stem_and_unit, names), strict=True)
    for name, unit, angles in zip(names, units, (_DEGREES, _DEGREES, ()), strict=True):
        if unit and unit not in (*_METRES_IN, *angles):
            raise InputError(
                f"{path}: the unit of `{name}` is unknown. Write one of m, cm, mm, km, ft, US ft, in and yd "
                "there, or deg for longitude and latitude."
            )
    horizontal = {_METRES_IN.get(unit) for unit in units[:2] if unit}  # None stands for degrees
    if stems[:2] in _GEOGRAPHIC:
        horizontal.add(None)
    if len(horizontal) > 1:
        raise InputError(f"{path}: `{names[0]}` and `{names[1]}` state different units. Give them one.")
    if horizontal != {None}:
        return Stated(None, next(iter(horizontal), None), _METRES_IN.get(units[2]))
    from pyproj import CRS

    return Stated(CRS.from_epsg(4326), None, _METRES_IN.get(units[2]))


def _stem_and_unit(name: str) -> tuple[str, str]:
    """Anything in brackets is a unit; after `_`, a space or `/`, only a unit that we know."""
    name = name.lower().replace("°", " deg").removeprefix("scalar_")
    before, *bracket = re.split(r"[(\[]", name, maxsplit=1)
    words = re.findall(r"[^\W_]+", before)
    if bracket:
        return "".join(words), re.sub(r"[\W_]", "", bracket[0])
    for count in range(1, min(len(words), 3)):
        stem, unit = "".join(words[:count]), words[count:]
        known = "".join(unit[1:] if unit[0] == "in" and unit[1:] else unit)
        if stem in _STEMS and known in (*_METRES_IN, *_DEGREES):
            return stem, known
    return "".join(words), ""
