"""Raw files to sorted points, classes and images. Nothing after this sees the file's point order."""

import logging
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from preprocess.arrays import Array, Float32, Int32, UInt8
from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.errors import InputError
from preprocess.geometry.canonical import canonical_order, usable_points
from preprocess.geometry.projection import Camera
from preprocess.images import decode_image
from preprocess.stages.base import Frame, Stage

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cloud:
    """N usable points in sorted order. Per-file arrays go on with the M masked points."""

    entry: Entry

    @cached_property
    def xyz(self) -> Float32:
        """[N, 3] metres"""
        return self.entry.read("xyz")

    @cached_property
    def features(self) -> Float32:
        """[N, F]"""
        return self.entry.read("features")

    @cached_property
    def classes(self) -> Array:
        """[N + M] int16"""
        return self.entry.read("classes")

    @cached_property
    def file_rows(self) -> Int32:
        """[N + M] each point's row in its file"""
        return self.entry.read("file_rows")

    @property
    def masked(self) -> int:
        return self.entry.facts["masked"]

    @cached_property
    def cameras(self) -> list[Camera]:
        return [
            Camera(np.array(camera["intrinsics"]), np.array(camera["cloud_to_camera"]), tuple(camera["size"]))
            for camera in self.entry.facts["cameras"]
        ]

    def images(self) -> list[UInt8]:
        """RGB [height, width, 3], one a camera."""
        bounds = np.cumsum([0, *(camera["bytes"] for camera in self.entry.facts["cameras"])]).tolist()
        return [decode_image(self.entry.read("image_files", *span)) for span in pairwise(bounds)]

    def in_file_order(self, values: Array, fill: float) -> Array:
        """Values [N, ...] of the usable points as [N + M, ...], with `fill` for the masked."""
        restored = np.full((len(self.file_rows), *values.shape[1:]), fill, values.dtype)
        restored[self.file_rows[: len(values)]] = values
        return restored


def _compute(frame: Frame, _: None) -> NewEntry:
    capture = frame.capture
    usable = usable_points(capture.points)
    count, masked = int(usable.sum()), int((~usable).sum())
    if not count:
        raise InputError(f"{capture.source} holds only NaN, infinite or zero points. Replace or remove it.")
    if masked:
        _log.warning("%s: masked %d NaN, infinite or zero points", capture.source, masked)
    order = canonical_order(capture.points, usable)
    points = capture.points[order[:count]] + np.float32(0)  # -0.0 sorts as 0.0, so it must be stored as 0.0
    cameras = [
        {
            "intrinsics": photo.camera.intrinsics.tolist(),
            "cloud_to_camera": photo.camera.cloud_to_camera.tolist(),
            "size": photo.camera.size,
            "bytes": len(photo.encoded),
        }
        for photo in capture.photos
    ]
    arrays = {
        "xyz": points[:, :3],
        "features": points[:, 3:],
        "classes": capture.classes[order],
        "file_rows": order,
        "image_files": np.frombuffer(b"".join(photo.encoded for photo in capture.photos), np.uint8),
    }
    return NewEntry(arrays, {"points": len(order), "masked": masked, "cameras": cameras})


INGEST = Stage(
    name="ingest",
    version=1,
    reads=(),
    arrays={
        "xyz": ArraySpec(("point", "axis"), "usable points in metres, sorted by x, y, z and features"),
        "features": ArraySpec(("point", "feature"), "what the sensor measured at each usable point"),
        "classes": ArraySpec(("file_point",), "class from 0, or -1; usable points, then masked ones"),
        "file_rows": ArraySpec(("file_point",), "row in the raw file; usable points, then masked ones"),
        "image_files": ArraySpec(("byte",), "the image files end to end; facts.cameras gives their lengths"),
    },
    compute=_compute,
    decode=lambda entry, _: Cloud(entry),
)
