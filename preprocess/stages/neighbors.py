"""Convolution tables at every level, and the nearest voxels at the finest. Both are stored as row steps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from preprocess.arrays import Array, Float32, Int32
from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.geometry.adjacency import adjacency_tables, fold_table, unfold_table
from preprocess.geometry.nearest import nearest_neighbours
from preprocess.geometry.voxels import split_levels
from preprocess.settings import Settings
from preprocess.stages.base import Frame, Stage
from preprocess.stages.ingest import INGEST
from preprocess.stages.voxelize import VOXELIZE


class NeighborSettings(Settings):
    k: Annotated[int, Field(ge=1, le=128)] = 16
    """Nearest voxels kept for each finest voxel; an image region attends to them."""


@dataclass(frozen=True)
class Neighbours:
    entry: Entry
    centroids: Float32  # of the finest voxels

    @cached_property
    def tables(self) -> list[Int32]:
        """[V, 27] a level"""
        return [
            unfold_table(half)
            for half in split_levels(self.entry.read("adjacent"), self.entry.facts["voxels"])
        ]

    def nearest(self, voxels: Array) -> Int32:
        """[len(voxels), k] other finest voxels, the nearest first; -1 where the cloud has too few."""
        gaps = self._gaps[voxels]
        others = np.where(gaps == 0, -1, voxels[:, None] + gaps.cumsum(axis=1))
        offsets = self.centroids.take(others, axis=0) - self.centroids[voxels, None].astype(np.float64)
        distances = np.where(others < 0, np.inf, np.square(offsets).sum(axis=2))
        return np.take_along_axis(others, distances.argsort(axis=1, kind="stable"), axis=1).astype(np.int32)

    @cached_property
    def _gaps(self) -> Int32:
        return self.entry.read("nearest")


def _as_gaps(nearest: Int32) -> Int32:
    """In row order the steps are small, and compress to a third of what they do in order of distance."""
    ascending = np.sort(nearest.view(np.uint32), axis=1).view(np.int32)  # -1 goes last
    gaps = np.diff(ascending, axis=1, prepend=np.arange(len(nearest), dtype=np.int32)[:, None])
    gaps[ascending < 0] = 0
    return gaps


def _compute(frame: Frame, settings: NeighborSettings) -> NewEntry:
    voxels = frame.load(VOXELIZE)
    nearest = nearest_neighbours(voxels.levels[0].centroids, settings.k)
    arrays = {
        "adjacent": np.concatenate([fold_table(table) for table in adjacency_tables(voxels)]),
        "nearest": _as_gaps(nearest),
    }
    return NewEntry(arrays, {"voxels": voxels.sizes.tolist()})


NEIGHBORS = Stage(
    name="neighbors",
    version=1,
    reads=(INGEST, VOXELIZE),
    arrays={
        "adjacent": ArraySpec(
            ("level_voxel", "tap"),
            "neighbour's row minus own row, 0 if none, for taps 14 to 26 of (dx+1)*9 + (dy+1)*3 + (dz+1); "
            "level after level, as facts.voxels counts them",
        ),
        "nearest": ArraySpec(
            ("voxel", "neighbour"), "the k nearest other voxels, ascending: own row + cumsum; 0 is none"
        ),
    },
    compute=_compute,
    decode=lambda entry, frame: Neighbours(entry, frame.load(VOXELIZE).levels[0].centroids),
    per_view=True,
)
