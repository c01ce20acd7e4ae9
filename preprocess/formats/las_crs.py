"""What a LAS file states about its coordinates, in WKT or in GeoTIFF keys."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from preprocess.formats.las_layout import GEO_DOUBLES, GEO_KEYS, WKT, Layout
from preprocess.formats.point_file import Stated

if TYPE_CHECKING:
    from pyproj import CRS

# GeoTIFF's keys
_MODEL, _GEODETIC, _ANGULAR_UNIT = 1024, 2048, 2054
_PROJECTED, _LINEAR_UNIT, _LINEAR_UNIT_SIZE = 3072, 3076, 3077
_VERTICAL, _VERTICAL_UNIT = 4096, 4099
# and their values
_PROJECTED_MODEL, _GEOGRAPHIC_MODEL, _DEGREE, _USER_DEFINED = 1, 2, 9102, 32767


def stated_by_las(layout: Layout) -> Stated:
    """A bit in the header says which kind of record counts. The other serves if that is silent."""
    for read in (_by_wkt, _by_keys) if layout.prefers_wkt else (_by_keys, _by_wkt):
        if (stated := read(layout)) != Stated():
            return stated
    return Stated()


def _by_wkt(layout: Layout) -> Stated:
    # An EVLR is how a file's CRS is corrected without moving its points.
    for record in reversed(layout.of_kind(WKT)):
        from pyproj import CRS
        from pyproj.exceptions import CRSError

        with suppress(CRSError):
            return Stated(CRS.from_wkt(record.payload.partition(b"\0")[0].decode(errors="replace")))
    return Stated()


def _by_keys(layout: Layout) -> Stated:
    keys = _keys(layout)
    model = keys.get(_MODEL) or (_PROJECTED_MODEL if keys.get(_PROJECTED) or keys.get(_LINEAR_UNIT) else None)
    # A user-defined projection names its geodetic base too, which is not the CRS of the points.
    is_projected = model == _PROJECTED_MODEL or bool(keys.get(_PROJECTED))
    crs = _crs(keys.get(_PROJECTED if is_projected else _GEODETIC))
    if (
        not (crs or is_projected)
        and model == _GEOGRAPHIC_MODEL
        and keys.get(_ANGULAR_UNIT, _DEGREE) == _DEGREE
    ):
        crs = _crs(4326)  # degrees on any other datum are as long, to a part in a thousand
    horizontal = _metres_in(keys.get(_LINEAR_UNIT)) if is_projected else None
    if keys.get(_LINEAR_UNIT) == _USER_DEFINED and keys.get(_LINEAR_UNIT_SIZE, 0) > 0:
        horizontal = keys[_LINEAR_UNIT_SIZE]
    heights, vertical = _crs(keys.get(_VERTICAL)), _metres_in(keys.get(_VERTICAL_UNIT))
    if heights and heights.is_vertical and not heights.is_compound:
        if crs and len(crs.axis_info) == 2:
            from pyproj.crs import CompoundCRS

            crs = CompoundCRS(f"{crs.name} + {heights.name}", [crs, heights])
        else:
            vertical = vertical or heights.axis_info[0].unit_conversion_factor
    return Stated(crs, horizontal, vertical)


def _keys(layout: Layout) -> dict[int, float]:
    """Those that hold a number, in the directory itself or among the doubles."""
    directory, doubles = (
        b"".join(record.payload for record in layout.of_kind(kind)[-1:]) for kind in (GEO_KEYS, GEO_DOUBLES)
    )
    numbers, keys = np.frombuffer(doubles, "<f8", len(doubles) // 8).tolist(), {}
    for key, place, _, value in np.frombuffer(directory, ("<u2", 4), len(directory) // 8)[1:].tolist():
        if not place:
            keys[key] = value
        elif place == GEO_DOUBLES[1] and value < len(numbers):
            keys[key] = numbers[value]
    return keys


def _crs(code: float | None) -> "CRS | None":
    if code and code < _USER_DEFINED:
        from pyproj import CRS
        from pyproj.exceptions import CRSError

        with suppress(CRSError):
            return CRS.from_epsg(int(code))
    return None


def _metres_in(code: float | None) -> float | None:
    if not code:
        return None
    from pyproj.database import get_units_map

    units = get_units_map("EPSG", "linear", allow_deprecated=True).values()
    return next((unit.conv_factor for unit in units if unit.code == str(code)), None)
