"""Raw files to sorted points, classes and images. Nothing after this sees the file's point order."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from preprocess.arrays import Array, Float32, Float64, Int32, UInt8
from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.capture import Kind, Photo
from preprocess.errors import InputError
from preprocess.geometry.canonical import canonical_order, usable_points
from preprocess.geometry.projection import Camera
from preprocess.geometry.room_visibility import DepthMap
from preprocess.images import decode_depth, decode_image, quick_to_decode, resized
from preprocess.stages.base import Frame, Stage

_log = logging.getLogger(__name__)
_EYE_HEIGHT, _GAP_BELOW_GROUND = 1.5, 5.0  # metres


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

    @property
    def usable(self) -> int:
        return self.entry.facts["points"] - self.masked

    @property
    def kind(self) -> Kind:
        return self.entry.facts["kind"]

    @property
    def category(self) -> int:
        return self.entry.facts["category"]

    @property
    def origin(self) -> Float64:
        """Where `xyz` has its origin, in the file's coordinates."""
        return np.array(self.entry.facts["origin"])

    @cached_property
    def cameras(self) -> list[Camera]:
        return [
            Camera(np.array(camera["intrinsics"]), np.array(camera["cloud_to_camera"]), tuple(camera["size"]))
            for camera in self.entry.facts["cameras"]
        ]

    @property
    def photos(self) -> tuple[Photo, ...]:
        """Without their depth."""
        files = (self.entry.read("image_files", *one["bytes"]) for one in self.entry.facts["cameras"])
        return tuple(Photo(camera, file.tobytes()) for camera, file in zip(self.cameras, files, strict=True))

    def image(self, camera: int, scale: float = 1.0, *, rough: bool = False) -> UInt8:
        """RGB [height, width, 3]. A `rough` one is shrunk sooner, and its pixels differ a little."""
        facts = self.entry.facts["cameras"][camera]
        image = decode_image(self.entry.read("image_files", *facts["bytes"]), halved=rough and scale <= 0.5)
        return image if scale == 1 else resized(image, scale, facts["size"])

    def depth(self, camera: int) -> DepthMap | None:
        if not (depth := self.entry.facts["cameras"][camera]["depth"]):
            return None
        units = decode_depth(self.entry.read("image_files", *depth["bytes"]))
        return DepthMap(
            np.divide(units, depth["units_per_metre"], dtype=np.float32), np.array(depth["intrinsics"])
        )

    def in_file_order(self, values: Array, fill: float) -> Array:
        """Values [N, ...] of the usable points as [N + M, ...], with `fill` for the masked."""
        restored = np.full((len(self.file_rows), *values.shape[1:]), fill, values.dtype)
        restored[self.file_rows[: len(values)]] = values
        return restored


def _compute(frame: Frame, _: None) -> NewEntry:
    capture = frame.capture
    usable = usable_points(capture.points, sensor_at_origin=capture.kind == "scan")
    count, masked = int(usable.sum()), int((~usable).sum())
    if not count:
        raise InputError(f"{capture.source} holds only NaN, infinite or zero points. Replace or remove it.")
    if masked:
        _tell_once(capture.source, masked)
    xyz = capture.points[usable, :3] if masked else capture.points[:, :3]
    origin = _virtual_sensor(xyz) if capture.kind == "room" else np.zeros(3, np.float32)
    # Adding zero turns -0.0, which sorts as 0.0, into 0.0.
    centred = capture.points - np.pad(origin, (0, capture.points.shape[1] - 3)) + np.float32(0)
    order = canonical_order(centred, usable)
    points = centred.take(order[:count], axis=0)
    image_files, cameras = _stored_photos(capture.photos, origin)
    arrays = {
        "xyz": points[:, :3],
        "features": points[:, 3:],
        "classes": capture.classes[order],
        "file_rows": order,
        "image_files": np.frombuffer(image_files, np.uint8),
    }
    facts: dict[str, Any] = {
        "points": len(order),
        "masked": masked,
        "kind": capture.kind,
        "category": int(capture.category),
    }
    values = arrays["features"].T
    facts["features"] = [
        [float(one.min()), float(one.mean(dtype=np.float64)), float(one.max())] for one in values
    ]
    return NewEntry(arrays, facts | {"origin": np.add(origin, capture.offset).tolist(), "cameras": cameras})


@cache
def _tell_once(source: Path, masked: int) -> None:
    _log.warning("%s: masked %d points that are NaN, infinite, zero or set aside", source, masked)


def _virtual_sensor(xyz: Float32) -> Float32:
    """A room's middle, at eye height. Percentiles, so that a stray point does not move it."""
    low, high = np.percentile(xyz, [0.5, 99.5], axis=0)
    # Nor does noise that lies far below the ground, with nothing between.
    heights = np.percentile(xyz[:, 2], np.arange(0.5, 10.5, 0.5))
    gaps = np.flatnonzero(np.diff(heights) > _GAP_BELOW_GROUND)
    floor = heights[gaps[-1] + 1] if len(gaps) else low[2]
    return np.array([*(low[:2] + high[:2]) / 2, floor + _EYE_HEIGHT], np.float32)


def _stored_photos(photos: Sequence[Photo], origin: Float32) -> tuple[bytearray, list[dict[str, Any]]]:
    files = bytearray()

    def span(encoded: bytes) -> list[int]:
        files.extend(encoded)
        return [len(files) - len(encoded), len(files)]

    cameras = []
    for photo in photos:
        camera, depth = photo.camera.for_origin(origin), photo.depth
        cameras.append(
            {
                "intrinsics": camera.intrinsics.tolist(),
                "cloud_to_camera": camera.cloud_to_camera.tolist(),
                "size": camera.size,
                "bytes": span(quick_to_decode(photo.encoded, camera.size)),
                "depth": depth
                and {
                    "intrinsics": depth.intrinsics.tolist(),
                    "units_per_metre": depth.units_per_metre,
                    "bytes": span(depth.encoded),
                },
            }
        )
    return files, cameras


INGEST = Stage(
    name="ingest",
    version=3,
    reads=(),
    arrays={
        "xyz": ArraySpec(
            ("point", "axis"), "usable points less facts.origin, sorted by x, y, z and features"
        ),
        "features": ArraySpec(("point", "feature"), "what the sensor measured at each usable point"),
        "classes": ArraySpec(("file_point",), "class from 0, or -1; usable points, then masked ones"),
        "file_rows": ArraySpec(("file_point",), "row in the raw file; usable points, then masked ones"),
        "image_files": ArraySpec(
            ("byte",), "image and depth files end to end; facts.cameras gives their spans"
        ),
    },
    compute=_compute,
    decode=lambda entry, _: Cloud(entry),
)
