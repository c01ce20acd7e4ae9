"""The orders in which a scan visits each level's voxels."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from preprocess.arrays import Array, Int32
from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.geometry.curves import curve_order
from preprocess.geometry.polar import polar_order
from preprocess.geometry.spatial_order import spatial_order
from preprocess.geometry.voxels import VoxelLevel, split_levels
from preprocess.settings import Settings
from preprocess.stages.base import Frame, Stage
from preprocess.stages.ingest import INGEST
from preprocess.stages.voxelize import VOXELIZE

CachedOrder = Literal["nearest", "next_nearest", "z", "hilbert", "serpentine", "ray", "ring"]
SPATIAL_ORDERS: tuple[CachedOrder, ...] = ("nearest", "next_nearest")


class SerializeSettings(Settings):
    orders: Annotated[tuple[CachedOrder, ...], Field(min_length=1)] | None = None
    """Orders to cache. Unset: those that the model needs."""
    starts: Annotated[int, Field(ge=1, le=64)] = 3
    """First voxels for the two spatial orders. Evaluation takes the most central; training draws any."""


@dataclass(frozen=True)
class Orders:
    entry: Entry

    @property
    def starts(self) -> int:
        return self.entry.facts["starts"]

    def read(self, start: int) -> dict[str, list[Int32]]:
        """Each order's voxel rows, a list over the levels."""
        sizes = self.entry.facts["voxels"]
        columns = self.entry.read("orders", start * sum(sizes), (start + 1) * sum(sizes)).T
        return {
            name: split_levels(rows, sizes)
            for name, rows in zip(self.entry.facts["orders"], columns, strict=True)
        }


def first_voxel(level: VoxelLevel, start: int) -> int:
    """Start 0 is the voxel nearest to the cloud's mean. The others are drawn, with the geometry as seed."""
    if start:
        seed = [start, len(level.counts), int(level.counts.sum())]
        return int(np.random.RandomState(seed).randint(len(level.counts)))
    centroids = level.centroids.astype(np.float64)
    return int(
        np.square(centroids - np.average(centroids, axis=0, weights=level.counts)).sum(axis=1).argmin()
    )


def level_order(level: VoxelLevel, name: Literal[CachedOrder, "random"], start: int = 0) -> Array:
    """The level's rows in visiting order. Evaluation takes start 0."""
    if name == "nearest" or name == "next_nearest":
        rank: Literal[1, 2] = 1 if name == "nearest" else 2
        return spatial_order(level.centroids, level.counts, first_voxel(level, start), rank=rank)
    if name == "ray" or name == "ring":
        return polar_order(level.cells, name)
    if name == "random":
        return np.random.default_rng(start or len(level.cells)).permutation(len(level.cells))
    return curve_order(level.cells, name)


def _compute(frame: Frame, settings: SerializeSettings) -> NewEntry:
    voxels, names = frame.load(VOXELIZE), settings.orders or SPATIAL_ORDERS
    starts = settings.starts if set(names) & set(SPATIAL_ORDERS) else 1
    orders = [
        np.stack([level_order(level, name, start) for name in names], axis=1)
        for start in range(starts)
        for level in voxels.levels
    ]
    facts = {"orders": names, "starts": starts, "voxels": voxels.sizes.tolist()}
    return NewEntry({"orders": np.concatenate(orders)}, facts)


SERIALIZE = Stage(
    name="serialize",
    version=1,
    reads=(INGEST, VOXELIZE),
    arrays={
        "orders": ArraySpec(
            ("step", "order"),
            "voxel rows in visiting order, a column for each of facts.orders; "
            "start after start, and within a start level after level",
        )
    },
    settings=SerializeSettings,
    compute=_compute,
    decode=lambda entry, _: Orders(entry),
    per_view=True,
)
