"""One frame as a reader hands it to ingest: points, classes and photos."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from preprocess.arrays import Array, Float32, Float64
from preprocess.geometry.projection import Camera

IGNORED = -1
LARGEST_ID = 2**16 - 1
# Features with these names are turned or recoloured by augmentation. Colours lie in [0, 1].
COLOUR, NORMAL = ("red", "green", "blue"), ("normal_x", "normal_y", "normal_z")


@dataclass(frozen=True)
class DepthFile:
    """Depth along the camera's axis, seen from its photo's pose."""

    encoded: bytes  # a 16-bit PNG; 0 is no measurement
    intrinsics: Float64  # [3, 3]
    units_per_metre: float


@dataclass(frozen=True)
class Photo:
    camera: Camera
    encoded: bytes  # the image file as it came
    depth: DepthFile | None = None


# A captured scan has its sensor at the origin. A room is in any frame, and an object in any unit.
Kind = Literal["scan", "room", "object"]
Task = Literal["scenes", "classification", "parts"]


@dataclass(frozen=True)
class Capture:
    """One frame, in the file's point order."""

    points: Float32  # [N, 3 + F] x, y, z in metres with z up, then the features
    classes: Array  # [N] int16; IGNORED where unlabelled. In classification, the object's class throughout
    photos: tuple[Photo, ...]
    source: Path  # for messages
    kind: Kind = "scan"
    offset: tuple[float, float, float] = (0.0, 0.0, 0.0)  # subtracted from the file's xyz to fit float32
    category: int = 0  # in part segmentation: a place in `Dataset.categories`
    borrowed: int = 0  # so many of the last points only surround the others, and need no label

    def in_stored_types(self) -> "Capture":
        """Far coordinates lose their offset first, since float32 holds them only to a metre."""
        xyz = self.points[:, :3][np.isfinite(self.points[:, :3]).all(axis=1)]
        middle = np.median(xyz, axis=0).round(-3) if self.kind == "room" and len(xyz) else np.zeros(3)
        return replace(
            self,
            points=(self.points - np.pad(middle, (0, self.points.shape[1] - 3))).astype(np.float32),
            classes=np.maximum(self.classes.astype(np.int16), IGNORED),
            photos=tuple(replace(photo, camera=photo.camera.for_origin(middle)) for photo in self.photos),
            offset=tuple((middle + self.offset).tolist()),
        )
