"""The ground below a cloud, without labels. It sees through noise below it and wide roofs above it."""

import cv2
import numpy as np
from numba import njit

from preprocess.arrays import Array, Float32, Int32, Int64
from preprocess.geometry.sorting import sorted_with_rows

_FEWEST_ON_FLOOR, _SHARE_ON_FLOOR = 2, 0.025  # of a column's points, in the slab that starts at its floor
_NEAR_RADIUS = 2  # columns
_PIT_RADIUS, _PIT_PEERS = 2, 2  # a floor needs so many others about as low, so near
_BLOCK = 1024  # columns a side of one raster, so that memory follows the points and not their extent


def floor_rows(z: Float32, column_of_point: Int32, slab: float) -> Int64:
    """Each column's lowest point that has others just above it, or -1. Noise has none."""
    columns, rows = sorted_with_rows(column_of_point.astype(np.int64))
    return _floor_rows(z, rows, np.searchsorted(columns, np.arange(columns[-1] + 2)), slab)


def ground_levels(columns: Int32, floors: Float32, edge: float, radius: int) -> Float32:
    """[C, 3] for columns [C, 2]: the floor, the ground nearby and the terrain. NaN is no floor.

    The terrain lies below all that stands on it with steep sides, and is up to `2 * radius` columns wide.
    """
    levels = np.empty((len(columns), 3), np.float32)
    blocks = (columns - columns.min(axis=0)) // _BLOCK
    keys = blocks[:, 0] * (blocks[:, 1].max() + 1) + blocks[:, 1]
    for key in np.unique(keys):
        own, margin = keys == key, reach_in_columns(radius)
        low, high = columns[own].min(axis=0) - margin, columns[own].max(axis=0) + margin
        near = ((columns >= low) & (columns <= high)).all(axis=1)
        corner = columns[near].min(axis=0)
        raster = np.full(columns[near].max(axis=0) - corner + 1, np.inf, np.float32)
        raster[tuple((columns[near] - corner).T)] = np.nan_to_num(floors[near], nan=np.inf)
        levels[own] = _raster_levels(raster, edge, radius)[tuple((columns[own] - corner).T)]
    return levels


def reach_in_columns(radius: int) -> int:
    """No column farther away changes a column's levels."""
    return 2 * radius + _PIT_RADIUS + _NEAR_RADIUS


def _raster_levels(floors: Float32, edge: float, radius: int) -> Array:
    """Ever wider openings wear a hill down bit by bit, but take a building away at once."""
    floors = _without_pits(floors, edge)
    known = np.isfinite(floors)
    eroded, opened, steps = floors, np.where(known, floors, 0), np.zeros_like(floors)
    near, level = opened, opened
    for wide in range(1, radius + 1):
        eroded = cv2.erode(eroded, _square(1))
        wider = np.where(known, cv2.dilate(np.where(known, eroded, -np.inf), _square(wide)), 0)
        drop, opened = opened - wider, wider
        steps += drop * (2 * drop / edge - 1).clip(0, 1)  # nothing below 27 degrees, all above 45
        near = opened if wide <= _NEAR_RADIUS else near
    levels = np.where(known[..., None], np.dstack([level, near, level - steps]), np.inf)
    lowest_around = cv2.erode(levels, _square(_NEAR_RADIUS)).reshape(levels.shape)
    levels = np.where(known[..., None], levels, lowest_around)
    return np.where(levels < np.finfo(np.float32).max, levels, np.nan)


def _square(radius: int) -> Array:
    return np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)


@njit(cache=True, nogil=True)
def _floor_rows(z: Float32, rows: Int32, starts: Int64, slab: float) -> Int64:
    floors = np.full(len(starts) - 1, -1)
    for column in range(len(floors)):
        own = rows[starts[column] : starts[column + 1]]
        heights, needed = z[own], _FEWEST_ON_FLOOR + int(_SHARE_ON_FLOOR * len(own))
        lowest = heights.argmin()
        if (heights <= heights[lowest] + slab).sum() >= needed:  # as a rule, so nothing is sorted
            floors[column] = own[lowest]
            continue
        order = heights.argsort()
        for place in range(len(own) - needed + 1):
            if heights[order[place + needed - 1]] <= heights[order[place]] + slab:
                floors[column] = own[order[place]]
                break
    return floors


@njit(cache=True, nogil=True)
def _without_pits(floors: Float32, depth: float) -> Float32:
    """Where noise has formed a floor by chance, the floors around it are all far higher."""
    kept = floors.copy()
    for x, y in zip(*np.nonzero(floors < np.inf)):  # noqa: B905  Numba's zip takes no `strict`
        peers = others = -1
        for i in range(max(x - _PIT_RADIUS, 0), min(x + _PIT_RADIUS + 1, floors.shape[0])):
            for j in range(max(y - _PIT_RADIUS, 0), min(y + _PIT_RADIUS + 1, floors.shape[1])):
                others += floors[i, j] < np.inf
                peers += floors[i, j] < floors[x, y] + depth / 2
        if peers < _PIT_PEERS < others:
            kept[x, y] = np.inf
    return kept
