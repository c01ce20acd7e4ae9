"""Farthest-point levels of a cloud and the neighbours that link them.

A pyramid holds only indices, so it stays valid under rotation, mirroring and uniform scaling.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from preprocess.arrays import Float32, Int32
from preprocess.geometry.farthest import coordinate_order, farthest_points
from preprocess.geometry.nearest import nearest_in, nearest_neighbours

_INTERPOLATED = 3


@dataclass(frozen=True)
class PyramidShape:
    ratios: tuple[int, ...]  # each level keeps one in so many points of the level below, and at least one
    neighbours: int
    local_neighbours: int  # 0 for none
    interpolate: bool

    def sizes(self, point_count: int) -> list[int]:
        """The cloud's size, then each level's."""
        sizes = [point_count]
        for ratio in self.ratios:
            sizes.append(max(sizes[-1] // ratio, 1))
        return sizes


@dataclass(frozen=True)
class PyramidLevel:
    """n points, taken from the F points of the level below."""

    sampled: Int32  # [n] rows of the level below
    groups: Int32  # [n, neighbours] rows of the level below, the point itself included
    interpolation: Int32  # [F, 3] rows of this level; [F, 0] without interpolation


@dataclass(frozen=True)
class Pyramid:
    """Neighbours come nearest first. Where a level has too few points, the nearest is repeated."""

    local: Int32  # [N, local_neighbours] rows of the cloud, the point itself included
    levels: tuple[PyramidLevel, ...]  # the finest first

    def to_rows(self) -> Int32:
        """All indices end to end."""
        tables = [self.local]
        for level in self.levels:
            tables += [level.sampled, level.groups, level.interpolation]
        return np.concatenate([table.ravel() for table in tables])

    @classmethod
    def from_rows(cls, rows: Int32, point_count: int, shape: PyramidShape) -> "Pyramid":
        shapes: list[tuple[int, ...]] = [(point_count, shape.local_neighbours)]
        for finer, size in pairwise(shape.sizes(point_count)):
            shapes += [(size,), (size, shape.neighbours), (finer, _INTERPOLATED * shape.interpolate)]
        ends = np.cumsum([math.prod(table) for table in shapes])
        if rows.shape != (ends[-1],):
            raise ValueError(f"{point_count} points in {shape} have {ends[-1]} indices, not {rows.shape}")
        local, *tables = map(np.reshape, np.split(rows, ends[:-1]), shapes)
        return cls(local, tuple(map(PyramidLevel, tables[::3], tables[1::3], tables[2::3])))


def build_pyramid(xyz: Float32, shape: PyramidShape) -> Pyramid:
    """Rows decide nothing, except among points that coincide."""
    if len(xyz) == 0:
        raise ValueError("a pyramid needs at least one point")
    # The searches give a tie to the lower row, so they run on sorted points.
    order = coordinate_order(xyz)
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    points = xyz[order]
    local = order[_around_each(points, shape.local_neighbours)][place]
    levels: list[PyramidLevel] = []
    for size in shape.sizes(len(xyz))[1:]:
        level = _next_level(points, size, shape)
        points = points[level.sampled]
        if not levels:
            level = PyramidLevel(order[level.sampled], order[level.groups], level.interpolation[place])
        levels.append(level)
    return Pyramid(local, tuple(levels))


def _next_level(points: Float32, size: int, shape: PyramidShape) -> PyramidLevel:
    if size == len(points):
        sampled, groups = np.arange(size, dtype=np.int32), _around_each(points, shape.neighbours)
    else:
        sampled = np.sort(farthest_points(points, size))
        groups = _filled(nearest_in(points, points[sampled], shape.neighbours))
    interpolation = nearest_in(points[sampled], points, _INTERPOLATED * shape.interpolate)
    return PyramidLevel(sampled, groups, _filled(interpolation))


def _around_each(points: Float32, k: int) -> Int32:
    if not k:
        return np.empty((len(points), 0), np.int32)
    own = np.arange(len(points), dtype=np.int32)
    return _filled(np.column_stack([own, nearest_neighbours(points, k - 1)]))


def _filled(neighbours: Int32) -> Int32:
    return np.where(neighbours < 0, neighbours[:, :1], neighbours)
