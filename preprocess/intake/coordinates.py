"""A file's coordinates as metres with z up."""

import logging
import math
import re
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from preprocess.arrays import Array, Float64
from preprocess.errors import InputError
from preprocess.formats.point_file import Stated
from preprocess.intake.options import Options, Up

if TYPE_CHECKING:
    from pyproj import CRS

_log = logging.getLogger(__name__)
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048, "us-ft": 1200 / 3937, "in": 0.0254}
# The file's axes that become x, y and z. Each is a turn, so nothing is mirrored.
_AXES = {"z": "x y z", "y": "x -z y", "x": "-z y x", "-z": "x -y -z", "-y": "x z -y", "-x": "z y -x"}
_EARTH_RADII, _HIGHEST_GROUND = (6.35e6, 6.39e6), 2e4  # metres
_WORLD_MAPS = re.compile("Mercator|Popular Visualisation|Equidistant Cylindrical")
_MOST_DISTORTION = 0.01  # a survey grid has a tenth of this; Web Mercator has it from 8 degrees north


class Metric(NamedTuple):
    xyz: Array
    unit_known: bool
    scale: Float64 | None  # [3] metres in each axis's unit; None if the cloud was projected


def turn_up(up: Up) -> Float64:
    """[3, 3] to multiply row vectors by."""
    matrix = np.zeros((3, 3))
    for column, axis in enumerate(_AXES[up].split()):
        matrix["xyz".index(axis[-1]), column] = -1 if axis[0] == "-" else 1
    return matrix


def in_metres(xyz: Array, stated: Stated, options: Options, source: object) -> Metric:
    """What the file states wins over `options.unit`, unless that is forced."""
    stated = _completed(stated, xyz, options, source)
    if not (options.unit and options.force) and (own := _by_statement(xyz, stated)):
        unit = _METRES.get(options.unit or "", 0)
        if unit and not options.in_config and own.scale is not None and not math.isclose(own.scale[0], unit):
            _log.warning("%s states another unit than %s, and its own is used.", source, options.unit)
        return own
    if not (given := _by_statement(xyz, _as_stated(options.unit or options.usual_unit or "m"))):
        raise InputError(f"{source} is not in degrees. Give its unit with {options.named('unit', 'UNIT')}.")
    return given._replace(unit_known=bool(options.unit))


def _completed(stated: Stated, xyz: Array, options: Options, source: object) -> Stated:
    """With the user's unit for x and y if only z has one, or as Earth-centred if the numbers show that."""
    horizontal, vertical = _units(stated)
    if vertical and vertical != 1 and not horizontal:
        if not (unit := options.unit or options.usual_unit):
            raise InputError(
                f"{source} states the unit of z alone. "
                f"Give that of x and y with {options.named('unit', 'UNIT')}."
            )
        return replace(_as_stated(unit), vertical_unit=vertical)
    if not (horizontal or vertical or options.unit) and len(xyz):
        middle = _middle(xyz[:: len(xyz) // 1000 + 1])
        if _EARTH_RADII[0] < np.linalg.norm(middle) < _EARTH_RADII[1] and abs(middle[2]) > _HIGHEST_GROUND:
            from pyproj import CRS

            return Stated(CRS.from_epsg(4978))
    return stated


def _units(stated: Stated) -> tuple[float | None, float | None]:
    """Metres, or radians, in the horizontal unit, and metres in the vertical one."""
    axes = stated.crs.axis_info if stated.crs else []
    across = (axis.unit_conversion_factor for axis in axes if axis.direction not in ("up", "down"))
    upward = (axis.unit_conversion_factor for axis in axes if axis.direction in ("up", "down"))
    return stated.horizontal_unit or next(across, None), stated.vertical_unit or next(upward, None)


def _as_stated(unit: str) -> Stated:
    if unit in _METRES:
        return Stated(horizontal_unit=_METRES[unit])
    from pyproj import CRS

    return Stated(crs=CRS.from_epsg(4326))


def _by_statement(xyz: Array, stated: Stated) -> Metric | None:
    """Heights without a unit of their own have that of x and y, or metres beside degrees."""
    crs, axes = stated.crs, stated.crs.axis_info if stated.crs else []
    horizontal, vertical = _units(stated)
    sign = -1 if any(axis.direction == "down" for axis in axes) else 1
    if crs and (crs.is_geographic or crs.is_geocentric):
        return _projected(xyz, crs, sign * (vertical or 1))
    if not (horizontal := horizontal or vertical):
        return None
    scale = np.array([horizontal, horizontal, sign * (vertical or horizontal)])
    if (
        crs
        and crs.is_projected
        and horizontal == axes[0].unit_conversion_factor
        and _is_distorted(_middle(xyz), crs, horizontal)
    ):
        return _projected(xyz, crs, scale[2])
    return Metric(xyz if (scale == 1).all() else xyz * scale, True, scale)


def _middle(xyz: Array) -> Float64:
    """A point of the cloud, so that it is not on the far side of the date line."""
    finite = xyz[np.isfinite(xyz).all(axis=1)]
    if not len(finite):
        return np.zeros(3)
    return np.quantile(finite, 0.5, axis=0, method="lower").astype(np.float64)


def _is_distorted(middle: Float64, crs: "CRS", unit: float) -> bool:
    """Whether the projection's metres are not those on the ground. Outside its area, that means nothing."""
    from pyproj import Transformer

    plane = crs.to_2d()
    plane = plane.source_crs if plane.is_bound and plane.source_crs else plane
    x, y = (middle[:2] + np.array([[0, 0], [1, 0], [0, 1]]) / unit).T
    lon, lat = Transformer.from_crs(plane, plane.geodetic_crs, always_xy=True).transform(x, y)
    if area := plane.area_of_use:
        width = (area.east - area.west) % 360 or 360
        inside = area.south <= lat[0] <= area.north and (lon[0] - area.west) % 360 <= width
    else:  # WKT 1 names no area
        inside = bool(
            plane.coordinate_operation and _WORLD_MAPS.match(plane.coordinate_operation.method_name)
        )
    if not (inside and (geod := plane.get_geod())):
        return False
    return any(abs(geod.inv(lon[0], lat[0], lon[to], lat[to])[2] - 1) > _MOST_DISTORTION for to in (1, 2))


def _projected(xyz: Array, crs: "CRS", vertical: float) -> Metric | None:
    """On a transverse Mercator grid through the cloud. None if the numbers cannot be in that CRS."""
    from pyproj import CRS, Transformer

    source = crs if crs.is_geocentric else crs.to_2d()
    x, y, z = _middle(xyz)
    lon, lat, _ = Transformer.from_crs(source, CRS.from_epsg(4326), always_xy=True).transform(x, y, z)
    if not (abs(lon) <= 360 and abs(lat) <= 90):
        return None
    # Rounded, so that a stray point does not move the grid.
    grid = CRS.from_dict({"proj": "tmerc", "lon_0": round(lon, 1), "lat_0": 0, "datum": "WGS84"})
    transformer = Transformer.from_crs(source, grid.to_3d() if crs.is_geocentric else grid, always_xy=True)
    x, y, z = transformer.transform(xyz[:, 0], xyz[:, 1], xyz[:, 2])
    return Metric(np.column_stack([x, y, z if crs.is_geocentric else xyz[:, 2] * vertical]), True, None)
