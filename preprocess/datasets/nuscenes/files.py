"""The files of a nuScenes download: listing, checking and reading its key frames."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from preprocess.cache.inventory import Inventory, read_raw
from preprocess.capture import IGNORED, Capture, Photo
from preprocess.datasets.base import ClassMap
from preprocess.datasets.nuscenes.index import IndexedScene, load_index
from preprocess.datasets.nuscenes.scenes import SPLIT_OF
from preprocess.datasets.nuscenes.tables import CAMERAS, LABELS, LIDAR, UNPACK_TABLES, KeyFrame, Row
from preprocess.errors import InputError
from preprocess.geometry.projection import Camera
from preprocess.images import image_size

_TRAINVAL, _MINI, _TEST = "v1.0-trainval", "v1.0-mini", "v1.0-test"
_POINT_BYTES = 20  # float32 x, y, z, intensity, ring

File = tuple[str, str]  # folder, name


class Listing:
    def __init__(self, inventory: Inventory, cache_root: Path) -> None:
        self.root = inventory.root
        self._sizes = cache(inventory.sizes)
        self._index = cache(lambda version: load_index(inventory, version, cache_root))
        self.is_mini = bool(self._sizes(_MINI)) and not self._sizes(_TRAINVAL)

    def scene(self, name: str) -> IndexedScene | None:
        version = _TEST if SPLIT_OF.get(name) == "test" else _MINI if self.is_mini else _TRAINVAL
        return self._index(version).get(name)

    def frame_ids(self, name: str) -> list[str]:
        """Those whose scans are there."""
        scene = self.scene(name)
        frames = scene.files.items() if scene else ()
        return [f"{name}/{token}" for token, files in frames if self._has(_file(files[LIDAR]))]

    def files(
        self, scene: IndexedScene, token: str, *, labelled: bool, wants_images: bool, needs_images: bool
    ) -> dict[str, File]:
        """A checked frame's files by role: its channels, and LABELS."""
        paths = scene.files[token]
        files = {LIDAR: _file(paths[LIDAR])}
        if labelled:
            files[LABELS] = _file(paths[LABELS])
        self._check_sizes(files[LIDAR], files.get(LABELS))
        if not (wants_images or needs_images):
            return files
        for channel in CAMERAS:
            if channel in paths and self._has(image := _file(paths[channel])):
                files[channel] = image
            elif needs_images and channel in paths:
                raise InputError(
                    f"{self.root / paths[channel]} is missing. Unpack nuScenes' camera blobs beside the "
                    "scans, or choose a preset without a camera."
                )
            elif needs_images:
                table = self.root / scene.version / "sample_data.json"
                raise InputError(f"{table} has no {channel} for sample {token}. {UNPACK_TABLES}")
        return files

    def _has(self, file: File) -> bool:
        return file[1] in self._sizes(file[0])

    def _check_sizes(self, scan: File, labels: File | None) -> None:
        size = self._sizes(scan[0])[scan[1]]
        if not size or size % _POINT_BYTES:
            raise InputError(
                f"{self.root.joinpath(*scan)} is truncated: {size} bytes is not one or more "
                f"{_POINT_BYTES}-byte points. Download it again."
            )
        if labels is None:
            return
        count = self._sizes(labels[0]).get(labels[1])
        if count is None:
            raise InputError(
                f"{self.root.joinpath(*labels)} is missing. The labels are a download of their own: unpack "
                f"nuScenes-lidarseg into {self.root}."
            )
        if count != size // _POINT_BYTES:
            raise InputError(
                f"{self.root.joinpath(*scan)} has {size // _POINT_BYTES} points, but "
                f"{self.root.joinpath(*labels)} has {count} labels. Download both again."
            )


def read_frame(root: Path, frame: KeyFrame, digests: Mapping[str, str], class_map: ClassMap) -> Capture:
    scan = root / frame.files[LIDAR]
    points = np.frombuffer(read_raw(scan, digests[LIDAR]), "<f4").reshape(-1, 5)[:, :4].copy()
    points[:, 3] /= 255
    classes = np.full(len(points), IGNORED, np.int16)
    if LABELS in digests:
        path = root / frame.files[LABELS]
        classes = class_map.to_classes(np.frombuffer(read_raw(path, digests[LABELS]), np.uint8), path)
    photos = tuple(
        _photo(root / frame.files[channel], digests[channel], frame.cameras[channel])
        for channel in CAMERAS
        if channel in digests
    )
    return Capture(points, classes, photos, scan)


def _photo(path: Path, digest: str, fields: Row) -> Photo:
    encoded, (width, height) = read_raw(path, digest), fields["size"]
    if (size := image_size(encoded, path)) != (width, height):
        raise InputError(
            f"{path} is {size[0]} x {size[1]}, but was calibrated at {width} x {height}. Use the original."
        )
    camera = Camera(np.array(fields["intrinsics"]), np.array(fields["cloud_to_camera"]), (width, height))
    return Photo(camera, encoded)


def _file(path: str) -> File:
    folder, _, name = path.rpartition("/")
    return folder, name
