"""The ground below a cloud, without labels. It sees through noise below it and wide roofs above it."""

from itertools import product

import numpy as np
from numba import njit

from preprocess.arrays import Float32, Int32, Int64
from preprocess.geometry.sorting import sorted_with_rows

NEAR_RADIUS = 2  # columns
_FEWEST_ON_FLOOR, _SHARE_ON_FLOOR = 2, 0.025  # of a column's points, in the slab that starts at its floor
_PEERS = 2  # a floor needs so many others nearby that are about as low
_HEADINGS = ((1, 0), (0, 1), (1, 1), (1, -1))
_LINE = 2**23  # more columns than a line can have


def floor_rows(z: Float32, column_of_point: Int32, slab: float) -> Int64:
    """Each column's lowest point that has others just above it, or -1. Noise has none."""
    columns, rows = sorted_with_rows(column_of_point.astype(np.int64))
    return _floor_rows(z, rows, np.searchsorted(columns, np.arange(columns[-1] + 2)), slab)


def ground_levels(columns: Int32, floors: Float32, edge: float, widest: float) -> Float32:
    """[C, 3] for columns [C, 2] of that `edge`: the floor, the ground nearby and the terrain. NaN is none.

    The terrain lies below all that stands on it with steep sides, and is up to `widest` wide.
    """
    around = _columns_around(columns)

    def nearby(values: Float32) -> Float32:
        return np.append(values, np.float32(np.nan)).take(around)

    # Where noise has formed a floor by chance, the floors around it are all far higher.
    others = nearby(floors)
    is_pit = ((others < floors + edge / 2).sum(axis=0) <= _PEERS) & (
        np.isfinite(others).sum(axis=0) > 2 * _PEERS
    )
    floors = np.where(is_pit, np.nan, floors)
    known = np.flatnonzero(np.isfinite(floors))
    levels = np.full((len(floors), 3), np.nan, np.float32)
    levels[known, 0] = floors[known]
    levels[known, 1] = np.fmax.reduce(nearby(np.fmin.reduce(nearby(floors)) + 0 * floors))[known]
    if len(known):
        levels[known, 2] = floors[known] - _raised_by(columns[known], floors[known], edge, widest)
    for level in levels.T:
        level[:] = np.where(np.isnan(level), np.fmin.reduce(nearby(level)), level)
    return levels


def _columns_around(columns: Int32) -> Int32:
    """[25, C] rows, or -1."""
    x, y = (columns - columns.min(axis=0)).astype(np.int64).T
    keys, rows = sorted_with_rows(x * _LINE + y)
    steps = range(-NEAR_RADIUS, NEAR_RADIUS + 1)
    table = np.empty((len(steps) ** 2, len(keys)), np.int32)
    for found, (along_x, along_y) in zip(table, product(steps, steps), strict=True):
        places = np.searchsorted(keys, wanted := keys + along_x * _LINE + along_y).clip(max=len(keys) - 1)
        found[rows] = np.where(keys[places] == wanted, rows[places], -1)
    return table


def _raised_by(columns: Int32, floors: Float32, edge: float, widest: float) -> Float32:
    """What three of four headings agree on. Ground beside a pit stands above it along only one."""
    x, y = (columns - columns.min(axis=0)).astype(np.int64).T
    raised = np.empty((len(_HEADINGS), len(floors)), np.float32)
    for heights, (along_x, along_y) in zip(raised, _HEADINGS, strict=True):
        line = x * along_y - y * along_x
        places, rows = sorted_with_rows((line - line.min()) * _LINE + (x if along_x else y))
        heights[rows] = _steps_along(places, floors[rows], edge * np.hypot(along_x, along_y), widest / edge)
    return np.sort(raised, axis=0)[1]


@njit(cache=True, nogil=True)
def _steps_along(places: Int64, floors: Float32, step: float, longest: float) -> Float32:
    """The summed heights of all stretches of a profile that stand above both their neighbours.

    A hill's stretches each stand only a little above theirs, and do not count.
    """
    changes = np.zeros(len(floors) + 1)
    rising, depth, first = np.empty(len(floors), np.int64), 0, 0
    for after in range(len(floors) + 1):
        ends = after == len(floors) or (after > 0 and places[after] - places[after - 1] > longest / 2)
        while depth and (ends or floors[rising[depth - 1]] > floors[after]):
            depth -= 1
            start = rising[depth - 1] + 1 if depth else first
            beside = max(floors[start - 1] if depth else -np.inf, -np.inf if ends else floors[after])
            # The cloud's edge may cut a stretch short, and it may then be a slope's upper terrace.
            limit = longest if depth and not ends else longest / 2
            if beside > -np.inf and places[after - 1] - places[start] <= limit:
                height = floors[rising[depth]] - beside
                height *= min(max(2 * height / step - 1, 0), 1)  # nothing below 27 degrees, all above 45
                changes[start] += height
                changes[after] -= height
        first = after if ends else first
        if after < len(floors):
            rising[depth] = after
            depth += 1
    return np.cumsum(changes[:-1]).astype(np.float32)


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
