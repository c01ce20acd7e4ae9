"""Convolution tables at every level, and the nearest voxels at the finest. Both are stored as row steps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from preprocess.arrays import Array, Int32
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

    @cached_property
    def tables(self) -> list[Int32]:
        """[V, 27] a level"""
        return [
            unfold_table(half)
            for half in split_levels(self.entry.read("adjacent"), self.entry.facts["voxels"])
        ]

    def nearest(self, voxels: Array) -> Int32:
        """[len(voxels), k] other finest voxels, the nearest first; -1 where the cloud has too few."""
        steps = self._nearest_steps[voxels]
        return np.where(steps == 0, -1, voxels[:, None] + steps).astype(np.int32)

    @cached_property
    def _nearest_steps(self) -> Int32:
        return self.entry.read("nearest")


def _compute(frame: Frame, settings: NeighborSettings) -> NewEntry:
    voxels = frame.load(VOXELIZE)
    nearest = nearest_neighbours(voxels.levels[0].centroids, settings.k)
    arrays = {
        "adjacent": np.concatenate([fold_table(table) for table in adjacency_tables(voxels)]),
        "nearest": np.where(nearest < 0, 0, nearest - np.arange(len(nearest), dtype=np.int32)[:, None]),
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
        "nearest": ArraySpec(("voxel", "rank"), "row of the nearest other voxels minus own row, 0 if none"),
    },
    compute=_compute,
    decode=lambda entry, _: Neighbours(entry),
)
