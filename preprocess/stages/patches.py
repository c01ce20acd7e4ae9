"""A cloud in square cells, so that a patch of it can be read alone. Each point has the ground below it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from preprocess.arrays import Array, Float32, Float64, Int32, Int64
from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.geometry.sorting import sorted_with_rows
from preprocess.geometry.terrain import NEAR_RADIUS, floor_rows, ground_levels
from preprocess.geometry.voxels import VoxelLevel, voxelize
from preprocess.settings import Settings
from preprocess.stages.base import Frame, Stage
from preprocess.stages.ingest import INGEST

HEIGHTS = ("above the floor", "above the ground nearby", "above the terrain")  # no field has such a name
MARGIN_CELLS = 3  # that a window reads around those that it labels
_CELL_LEVEL, _COARSEST_LEVEL = 3, 7  # a cell is 8 voxels wide
_MOST_COLUMNS = 128  # across the widest object
_HIGHEST = 3.5  # about 16 voxels
_PHASE = 0.00043  # metres; it keeps the grid's planes off coordinates in whole millimetres
_SKIPPED_ROWS = 2**14  # fewer rows between two cells are read, since they lie in the same chunks


class CellSettings(Settings):
    """They follow from `voxelize.size`, `patches.widest_object` and the dataset."""

    voxel: float
    widest_object: float
    classes: int

    @property
    def cell_edge(self) -> float:
        return self.voxel * 2**_CELL_LEVEL

    @property
    def column_level(self) -> int:
        """The terrain's columns are as wide as the voxels of this level."""
        needed = math.ceil(math.log2(self.widest_object / _MOST_COLUMNS / self.voxel))
        return min(max(needed, 2), _COARSEST_LEVEL)

    @property
    def column_edge(self) -> float:
        return self.voxel * 2**self.column_level

    @property
    def margins(self) -> tuple[float, float]:
        """How far from a point the network reads other points, and how far the terrain reads floors."""
        near = max((MARGIN_CELLS + 1) * self.cell_edge, self.column_edge)
        return near, near + 2**0.5 * (self.widest_object + 2 * NEAR_RADIUS * self.column_edge)

    def grid_shift(self, origin: Float64) -> Float64:
        """It puts the voxels on the grid of the file's own coordinates, whichever piece a cloud is."""
        return (origin + _PHASE) % (self.voxel * 2**_COARSEST_LEVEL)

    def columns(self, xyz: Float32) -> tuple[VoxelLevel, Int64]:
        """The terrain's columns, and the row of each one's floor, or -1."""
        (columns,) = voxelize(xyz * np.array([1, 1, 0], np.float32), self.column_edge, 1).levels
        return columns, floor_rows(np.ascontiguousarray(xyz[:, 2]), columns.from_finer, self.voxel / 2)


@dataclass(frozen=True)
class Patch:
    rows: Int32  # [N] in the ingested cloud
    xyz: Float32  # [N, 3] on the file's grid
    features: Float32  # [N, F + 3] the dataset's, and then HEIGHTS
    classes: Array  # [N]


@dataclass(frozen=True)
class Cells:
    """C cells in Z-order."""

    entry: Entry

    @cached_property
    def table(self) -> Int32:
        return self.entry.read("cells")

    @property
    def places(self) -> Int32:
        """[C, 2] in cell edges"""
        return self.table[:, :2]

    @property
    def points(self) -> Int32:
        return self.table[:, 2]

    @property
    def voxels(self) -> Int32:
        return self.table[:, 3]

    @property
    def class_counts(self) -> Int32:
        """[C, classes]"""
        return self.table[:, 4:]

    @cached_property
    def _starts(self) -> Int64:
        return np.concatenate([[0], np.cumsum(self.points)])

    def read(self, cells: Array) -> Patch:
        """The points of these cells, which are given in ascending order."""
        gaps = self._starts[cells[1:]] - self._starts[cells[:-1] + 1]
        parts: list[list[Array]] = []
        for run in np.split(cells, np.flatnonzero(gaps > _SKIPPED_ROWS) + 1):
            start, stop, counts = self._starts[run[0]], self._starts[run[-1] + 1], self.points[run]
            wanted = np.arange(counts.sum()) + (self._starts[run + 1] - start - counts.cumsum()).repeat(
                counts
            )
            parts.append([self.entry.read(name, start, stop).take(wanted, axis=0) for name in _PER_POINT])
        return Patch(*map(np.concatenate, zip(*parts, strict=True)))


_PER_POINT = ("rows", "xyz", "features", "classes")


def _compute(frame: Frame, settings: CellSettings) -> NewEntry:
    cloud = frame.load(INGEST)
    xyz = cloud.xyz + settings.grid_shift(cloud.origin).astype(np.float32)
    (voxels,) = voxelize(xyz, settings.voxel, 1).levels
    # Cells and columns are made of whole voxels, which are far fewer to sort than the points.
    flat = (voxels.cells + np.float32(0.5)) * np.array([1, 1, 0], np.float32)
    squares = voxelize(flat, 4, max(settings.column_level, _CELL_LEVEL) - 1).levels
    square_of_voxel = [squares[0].from_finer]
    for level in squares[1:]:
        square_of_voxel.append(level.from_finer.take(square_of_voxel[-1]))
    cells, cell_of_voxel = squares[_CELL_LEVEL - 2], square_of_voxel[_CELL_LEVEL - 2]
    cell_of_point, rows = sorted_with_rows(cell_of_voxel.take(voxels.from_finer).astype(np.int64))
    column_of_point = square_of_voxel[settings.column_level - 2].take(voxels.from_finer.take(rows))
    del voxels, flat
    xyz, classes = xyz.take(rows, axis=0), cloud.classes.take(rows)
    features = np.empty((len(rows), cloud.features.shape[1] + len(HEIGHTS)), np.float32)
    features[:, : -len(HEIGHTS)] = cloud.features.take(rows, axis=0)
    z, columns = xyz[:, 2].copy(), squares[settings.column_level - 2].cells[:, :2]
    floors = floor_rows(z, column_of_point, settings.voxel / 2)
    levels = ground_levels(
        columns, np.where(floors < 0, np.nan, z[floors]), settings.column_edge, settings.widest_object
    )
    for place, ground in enumerate(levels.T, -len(HEIGHTS)):
        features[:, place] = np.nan_to_num(z - ground.take(column_of_point), copy=False)
    kinds = settings.classes + 1  # the first is no label
    pairs = cell_of_point * kinds + classes + 1
    counts = np.bincount(pairs, minlength=len(cells.cells) * kinds).reshape(-1, kinds)
    table = np.column_stack([cells.cells[:, :2], counts.sum(axis=1), cells.counts, counts[:, 1:]])
    arrays = {"rows": rows, "xyz": xyz, "features": features, "classes": classes}
    facts = {"class_areas": class_areas(counts[:, 1:]).sum(axis=0).tolist()}
    return NewEntry(arrays | {"cells": table.astype(np.int32)}, facts)


def height_inputs(heights: Float32, voxel: float) -> Float32:
    """As a network reads them: fine near the ground, and all alike far above it, where new places differ."""
    return np.arcsinh(heights / voxel).clip(-_HIGHEST, _HIGHEST)


def class_areas(counts: Array) -> Float64:
    """How much each cell shows of each class. The root keeps dense places from outweighing the others."""
    return np.sqrt(counts)


PATCHES = Stage(
    name="patches",
    version=1,
    reads=(INGEST,),
    arrays={
        "cells": ArraySpec(("cell", "column"), "x and y in cell edges; points; voxels; points of each class"),
        "rows": ArraySpec(("cell_point",), "the points' rows in ingest, cell after cell"),
        "xyz": ArraySpec(("cell_point", "axis"), "the file's coordinates, less a multiple of 128 voxels"),
        "features": ArraySpec(
            ("cell_point", "feature"), "ingest's; then metres above the floor, ground nearby and terrain"
        ),
        "classes": ArraySpec(("cell_point",), "class from 0, or -1"),
    },
    settings=CellSettings,
    compute=_compute,
    decode=lambda entry, _: Cells(entry),
)
