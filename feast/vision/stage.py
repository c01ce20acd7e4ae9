"""The stage `image_features`: a frozen encoder's grid, in 8 bits, for the part of each image that points hit.

It lies outside `preprocess`, since computing it needs torch.
"""

import math
from functools import reduce
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from feast.vision.sights import Sights, between_cells, joined_sights
from feast.vision.source import EncoderSource, locate_encoder
from preprocess.arrays import Array, Float32
from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.images import resized
from preprocess.settings import Settings
from preprocess.stages.base import Frame, Stage
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST

KEPT_ENCODER = "image-encoder"  # the folder in which a run keeps its own copy
_MARGIN = 14  # pixels of context around the points
_STEPS = 127  # to either side of zero


class ImageFeatureSettings(Settings):
    role: Literal["input", "target"] | None = None
    """`input`: a head reads a frozen image encoder's cached features, and helps to label the points in view.
    `target`: the network learns to predict them, as `snakemake pretrain` asks. See [Cameras](camera.md)."""
    encoder: Annotated[str, Field(min_length=1)] = "vit_small_patch14_dinov2"
    """A timm model's name, or a folder with its config.json and model.safetensors."""
    resize: Annotated[float, Field(gt=0, le=4)] = 1.0
    """Images are scaled by this before the encoder sees them."""


class Encoding(Settings):
    """What the stage is given. The paths stay out of its key, which has the source's key in their place."""

    encoder: str = Field(exclude=True)
    cache_root: Path = Field(exclude=True)
    resize: float

    @property
    def source(self) -> EncoderSource:
        return locate_encoder("image_features.encoder", self.encoder, self.cache_root)


def _compute(frame: Frame, settings: Encoding) -> NewEntry:
    from feast.vision.frozen import frozen_encoder

    cloud, values, scales, grids = frame.load(INGEST), [np.empty(0, np.int8)], [np.empty(0, np.float32)], []
    for camera, links in enumerate(frame.load(CORRESPONDENCES)):
        if not links.visible.any():
            continue
        left, top, right, bottom = box = _box(links.pixels[links.visible], cloud.cameras[camera].size)
        image = resized(cloud.image(camera)[top:bottom, left:right], settings.resize)
        features = frozen_encoder(settings.source)(image)
        scales.append(np.maximum(np.abs(features).max(axis=(0, 1)), 1e-12) / _STEPS)
        values.append(np.rint(features / scales[-1]).astype(np.int8).ravel())
        grids.append({"camera": camera, "box": box, "shape": features.shape})
    return NewEntry({"values": np.concatenate(values), "scales": np.concatenate(scales)}, {"grids": grids})


def _box(pixels: Float32, size: tuple[int, int]) -> list[int]:
    low, high = pixels.min(axis=0).astype(int) - _MARGIN, pixels.max(axis=0).astype(int) + 1 + _MARGIN
    return [*np.maximum(low, 0).tolist(), *np.minimum(high, size).tolist()]


def _decode(entry: Entry, frame: Frame) -> Sights:
    """A point that several cameras see reads the last of them."""
    count, cameras = frame.load(INGEST).usable, frame.load(CORRESPONDENCES)
    values, scales = entry.read("values"), entry.read("scales")
    parts, points = [Sights.none(0)], [np.empty(0, np.int32)]
    for grid in entry.facts["grids"]:
        (rows, columns, channels), links = grid["shape"], cameras[grid["camera"]]
        own, values = np.split(values, [math.prod(grid["shape"])])
        scale, scales = np.split(scales, [channels])
        corner, opposite = np.reshape(grid["box"], (2, 2))
        places: Array = (links.pixels[links.visible] - corner) * ([columns, rows] / (opposite - corner))
        points.append(links.point[links.visible])
        each = np.arange(len(places), dtype=np.int32)
        parts.append(Sights(each, *between_cells(places, rows, columns), own.reshape(-1, channels) * scale))
    linked, of_point = joined_sights(parts), np.full(count, -1, np.int32)
    of_point[np.concatenate(points)] = linked.of_point
    return Sights(of_point, linked.corners, linked.weights, linked.cells)


def export_features(frame: Frame) -> dict[str, Array]:
    """Of the seen points only, since a row for every point would be large."""
    sights, file_rows = frame.load(IMAGE_FEATURES), frame.load(INGEST).file_rows
    points = np.flatnonzero(sights.seen)
    seen = sights.take(points[file_rows[points].argsort()])
    around = (seen.weights[:, corner, None] * seen.cells[seen.corners[:, corner]] for corner in range(4))
    return {"image_feature_points": np.sort(file_rows[points]), "image_features": reduce(np.add, around)}


IMAGE_FEATURES = Stage(
    name="image_features",
    version=1,
    reads=(CORRESPONDENCES,),
    arrays={
        # Flat, since a chunk of whole rows would span many frames.
        "values": ArraySpec(
            ("value",),
            "int8 grids [rows, columns, channels] end to end; facts.grids gives each one's camera and shape, "
            "and the box of pixels (left, top, right, bottom) that it spans",
        ),
        "scales": ArraySpec(("channel",), "factors from those values to features, for each grid's channels"),
    },
    settings=Encoding,
    compute=_compute,
    decode=_decode,
)
