"""Each finest voxel's nearest others, which image regions attend to."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from preprocess.arrays import Array, Int32
from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.geometry.nearest import nearest_neighbours, sorted_by_distance
from preprocess.geometry.voxels import Voxels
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
    voxels: Voxels

    def nearest(self, voxels: Array) -> Int32:
        """[len(voxels), k] other finest voxels, the nearest first; -1 where the cloud has too few."""
        # What one camera sees is a short stretch of the Z-order, so only that is read.
        first, last = (int(voxels.min()), int(voxels.max())) if len(voxels) else (0, -1)
        gaps = self.entry.read("nearest", first, last + 1).take(voxels - first, axis=0)
        others = np.where(gaps == 0, -1, voxels[:, None] + gaps.cumsum(axis=1)).astype(np.int32)
        return sorted_by_distance(self.voxels.levels[0].centroids, voxels.astype(np.int64), others)


def _as_gaps(nearest: Int32) -> Int32:
    """In row order the steps are small, and compress to a third of what they do in order of distance."""
    ascending = np.sort(nearest.view(np.uint32), axis=1).view(np.int32)  # -1 goes last
    gaps = np.diff(ascending, axis=1, prepend=np.arange(len(nearest), dtype=np.int32)[:, None])
    gaps[ascending < 0] = 0
    return gaps


def _compute(frame: Frame, settings: NeighborSettings) -> NewEntry:
    nearest = nearest_neighbours(frame.load(VOXELIZE).levels[0].centroids, settings.k)
    return NewEntry({"nearest": _as_gaps(nearest)})


NEIGHBORS = Stage(
    name="neighbors",
    version=2,
    reads=(INGEST, VOXELIZE),
    arrays={
        "nearest": ArraySpec(
            ("voxel", "neighbour"),
            "the k nearest other voxels, ascending: own row + cumsum; 0 is none",
            "zstd",
        ),
    },
    settings=NeighborSettings,
    compute=_compute,
    decode=lambda entry, frame: Neighbours(entry, frame.load(VOXELIZE)),
    per_view=True,
)
