"""A frame to look at, and the ways to colour its usable points."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from feast.view import colours
from feast.view.colours import (
    Colouring,
    Legend,
    by_category,
    by_class,
    by_error,
    by_group,
    by_rank,
    by_share,
    by_value,
)
from feast.view.thinning import spread_rows
from preprocess.arrays import Array, Float32
from preprocess.capture import COLOUR
from preprocess.datasets.base import Dataset
from preprocess.stages.base import Frame
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST, Cloud
from preprocess.stages.neighbors import NEIGHBORS
from preprocess.stages.sampling import SAMPLING
from preprocess.stages.serialize import SERIALIZE
from preprocess.stages.voxelize import VOXELIZE

MOST_POINTS = 1_000_000  # in a picture or a page
_SIGHT = {
    2: ("seen", colours.GREEN),
    1: ("hidden", colours.MAGENTA),
    0: ("outside the images", colours.DIM),
}
ROLES = {
    4: ("the voxel", colours.RED),
    3: ("adjacent and nearest", colours.GREEN),
    2: ("nearest", colours.BLUE),
    1: ("adjacent", colours.ORANGE),
    0: ("other", colours.DIM),
}


@dataclass(frozen=True)
class Subject:
    """Each group of colourings is keyed by a plain name, and is empty where its stage is not built."""

    frame: Frame
    dataset: Dataset
    stages: Collection[str]  # those that the frame can load
    predicted: Array | None = None  # classes in the cache's point order; in classification, one
    voxel: int | None = None  # a row of the finest level
    confidence: Array | None = None  # of `predicted`, from 0 to 1
    run: str | None = None  # the name of the one that predicted
    chosen: Array | None = None  # the points to colour, as rows of the cloud; all if unset

    def only(self, rows: Array) -> "Subject":
        return replace(self, chosen=rows)

    def thinned(self) -> "Subject":
        """So that the work of colouring and drawing does not grow with the cloud."""
        count = self.cloud.usable
        return self.only(spread_rows(count, MOST_POINTS)) if count > MOST_POINTS else self

    @property
    def rows(self) -> Array | slice:
        return slice(self.cloud.usable) if self.chosen is None else self.chosen

    @cached_property
    def xyz(self) -> Float32:
        return self.cloud.xyz[self.rows]

    @property
    def cloud(self) -> Cloud:
        return self.frame.load(INGEST)

    @property
    def title(self) -> str:
        masked = f", {self.cloud.masked:,} masked" if self.cloud.masked else ""
        simulated = ", simulated" if self.dataset.simulated else ""
        return f"Frame {self.frame.id}: {self.cloud.usable:,} points{masked}{simulated}"

    @property
    def colourings(self) -> dict[str, Colouring]:
        return (
            self.labels | self.measured | self.sight | self.levels | self.orders | self.samples | self.focus
        )

    @cached_property
    def labels(self) -> dict[str, Colouring]:
        names, truth = self.dataset.class_map.names, self.cloud.classes[: self.cloud.usable]
        found = {"truth": by_class("Truth", truth[self.rows], names)}
        if self.predicted is not None:
            predicted = self._for_each_point(self.predicted)
            found["prediction"] = by_class("Prediction", predicted[self.rows], names)
            found["error"] = by_error(truth, predicted, self.rows)
        if self.confidence is not None:
            found["confidence"] = by_share("Confidence", self._for_each_point(self.confidence)[self.rows])
        return found

    @cached_property
    def measured(self) -> dict[str, Colouring]:
        cloud, names = self.cloud, list(self.dataset.features)
        unit = "" if cloud.kind == "object" else "m"
        features = cloud.features[self.rows]
        found = {"height": by_value("Height", self.xyz[:, 2] + cloud.origin[2], unit)}
        if set(COLOUR) <= set(names):
            channels = features[:, [names.index(name) for name in COLOUR]]
            rgb = np.rint(255 * channels.clip(0, 1)).astype(np.uint8)
            found["colour"] = Colouring("Colour", channels.mean(axis=1), rgb, Legend())
        for number, name in enumerate(names):
            if name not in COLOUR:
                found[f"feature_{number}"] = by_value(f"Feature: {name}", features[:, number])
        return found

    @cached_property
    def sight(self) -> dict[str, Colouring]:
        if CORRESPONDENCES.name not in self.stages or not self.cloud.cameras:
            return {}
        states = np.zeros(self.cloud.usable, np.int8)
        for links in self.frame.load(CORRESPONDENCES):
            states[links.point] = np.maximum(states[links.point], 1 + links.visible)
        return {"camera": by_category("What the cameras see", states[self.rows], _SIGHT)}

    @cached_property
    def levels(self) -> dict[str, Colouring]:
        if VOXELIZE.name not in self.stages:
            return {}
        found = {}
        rows = self.rows
        for number, level in enumerate(self.frame.load(VOXELIZE).levels):
            rows = voxels = level.from_finer[rows]
            found[f"voxel_{number}"] = by_group(f"Level {number}: {len(level.cells):,} voxels", voxels)
        return found

    @cached_property
    def orders(self) -> dict[str, Colouring]:
        if SERIALIZE.name not in self.stages:
            return {}
        voxels = self.frame.load(VOXELIZE).point_to_voxel[self.rows]
        return {
            f"order_{name}": by_rank(f"Order: {name}", np.argsort(levels[0])[voxels])
            for name, levels in self.frame.load(SERIALIZE).read(start=0).items()
        }

    @cached_property
    def samples(self) -> dict[str, Colouring]:
        if SAMPLING.name not in self.stages:
            return {}
        sampled = self.frame.load(SAMPLING)
        title = f"Nearest of {len(sampled.rows):,} samples"
        return {"sample": by_group(title, sampled.point_to_sample[self.rows])}

    @cached_property
    def focus(self) -> dict[str, Colouring]:
        if self.voxel is None:
            return {}
        roles = self.roles[self.frame.load(VOXELIZE).point_to_voxel[self.rows]]
        return {"neighbour": by_category(f"Voxel {self.voxel} and its neighbours", roles, ROLES)}

    @cached_property
    def roles(self) -> Array:
        """[V] what each finest voxel is to the chosen one, as a key of ROLES"""
        cells = self.frame.load(VOXELIZE).levels[0].cells
        roles = (np.abs(cells - cells[self.voxel]).max(axis=1) == 1).astype(np.int8)
        if NEIGHBORS.name in self.stages:
            nearest = self.frame.load(NEIGHBORS).nearest(np.array([self.voxel]))
            roles[nearest[nearest >= 0]] += 2
        roles[self.voxel] = 4
        return roles

    def _for_each_point(self, values: Array) -> Array:
        """Without the masked points. An object's one value stands for all of its points."""
        return np.broadcast_to(values[: self.cloud.usable], self.cloud.usable)
