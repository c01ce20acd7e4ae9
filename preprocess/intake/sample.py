"""A few points that stand for a cloud. Only coordinates choose them, never the order in the file."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from preprocess.arrays import Array, Float32, Float64, Int32
from preprocess.formats.point_file import blocks
from preprocess.geometry.nearest import nearest_neighbours
from preprocess.geometry.normals import Planes, fit_planes

FEWEST_POINTS = 100  # fewer say too little about their frame
_POINTS = 4096
_PLANE_POINTS, _COLUMN_POINTS = 10, 32
_FLAT = 0.9  # cosine between a normal and the vertical
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


@dataclass(frozen=True)
class Column:
    """Each point's place along an axis, among those that lie nearest when seen along it."""

    above_lowest: Float32
    flat: Array  # on a surface that faces along the axis
    at_bottom: Array
    at_top: Array


@dataclass(frozen=True)
class Sample:
    middle: Float64  # [3]
    xyz: Float32  # [S, 3] distinct points, less the middle
    share: float  # of the cloud's points
    planes: Planes

    @cached_property
    def upright(self) -> Column:
        return self.column(2)

    def column(self, axis: int) -> Column:
        along, flattened = self.xyz[:, axis], self.xyz * (np.arange(3) != axis)
        others = along[nearest_neighbours(flattened, _COLUMN_POINTS)]
        above, below, slack = (
            along - others.min(axis=1),
            others.max(axis=1) - along,
            0.7 * self.planes.spreads,
        )
        return Column(above, np.abs(self.planes.normals[:, axis]) > _FLAT, above < slack, below < slack)


def draw_sample(xyz: Array, rows: Int32) -> Sample | None:
    drawn = xyz[sample_rows(xyz, rows, _POINTS)].astype(np.float64)
    _, firsts = np.unique(_hashes(drawn), return_index=True)
    distinct = drawn[firsts[drawn[firsts].any(axis=1)]]  # zeros are missed returns
    if len(distinct) < FEWEST_POINTS:
        return None
    middle = np.median(distinct, axis=0)
    near = (distinct - middle).clip(-1e15, 1e15).astype(np.float32)  # squares must stay finite
    return Sample(middle, near, min(1, _POINTS / len(rows)), fit_planes(near, _PLANE_POINTS))


def sample_rows(xyz: Array, rows: Int32, count: int) -> Int32:
    """About so many of the rows."""
    if len(rows) <= count:
        return rows
    limit = np.uint64(2**64 * count // len(rows))
    parts = (rows[block] for block in blocks(len(rows)))
    return np.concatenate([part[_hashes(xyz.take(part, axis=0)) < limit] for part in parts])


def _hashes(xyz: Array) -> Array:
    hashes = np.zeros(len(xyz), np.uint64)
    for values, mixer in zip(xyz.T, _MIXERS, strict=True):
        hashes ^= np.add(values, 0, dtype=np.float64).view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= mixer
    return hashes
