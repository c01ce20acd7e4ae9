"""One sequence folder in SemanticKITTI's layout: listing, checking and reading its frames."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from preprocess.cache.inventory import Inventory, read_raw
from preprocess.capture import IGNORED, Capture, Photo
from preprocess.datasets.base import ClassMap
from preprocess.errors import InputError
from preprocess.formats.kitti_calibration import parse_camera
from preprocess.images import image_size

POINT_BYTES, LABEL_BYTES = 16, 4
POINT_LIMIT = 20_000_000
_PARTS = {"scan": ("velodyne", ".bin"), "labels": ("labels", ".label"), "image": ("image_2", ".png")}
_ARCHIVES = {
    "labels": "Unpack SemanticKITTI's data_odometry_labels.zip into the same folder as the scans.",
    "image": "Unpack KITTI's data_odometry_color.zip beside the scans, or choose a preset without a camera.",
    "calibration": "Unpack KITTI's data_odometry_calib.zip beside the scans.",
}


class SequenceListing:
    def __init__(self, inventory: Inventory, folder: str) -> None:
        self.inventory = inventory
        self.folder = folder
        self._files = {role: self._list(*part) for role, part in _PARTS.items()}
        self._calibration_checked = False

    @property
    def stems(self) -> list[str]:
        return sorted(self._files["scan"])

    def has_labels(self, stem: str) -> bool:
        return stem in self._files["labels"]

    def files(
        self, stem: str, *, labelled: bool, wants_images: bool, needs_images: bool
    ) -> dict[str, tuple[str, str]]:
        """A checked frame's (folder, name) by role."""
        roles = ["scan", "labels"] if labelled else ["scan"]
        if needs_images or (wants_images and stem in self._files["image"]):
            roles.append("image")
        for role in roles[1:]:
            if stem not in self._files[role]:
                raise InputError(f"{self._path(role, stem)} is missing. {_ARCHIVES[role]}")
        self._check_sizes(stem, labelled)
        files = {role: (f"{self.folder}/{_PARTS[role][0]}", stem + _PARTS[role][1]) for role in roles}
        if "image" in files:
            self._check_calibration()
            files["calibration"] = (self.folder, "calib.txt")
        return files

    def _list(self, subfolder: str, suffix: str) -> dict[str, int]:
        sizes = self.inventory.sizes(f"{self.folder}/{subfolder}")
        return {name.removesuffix(suffix): size for name, size in sizes.items() if name.endswith(suffix)}

    def _path(self, role: str, stem: str) -> Path:
        return part_path(self.inventory.root / self.folder, role, stem)

    def _check_sizes(self, stem: str, labelled: bool) -> None:
        size, label_size = self._files["scan"][stem], self._files["labels"].get(stem, 0)
        if not stem.isdecimal():
            fault = "is not named by a frame number. Rename it or move it away"
        elif size == 0:
            fault = "is empty. Download it again, or remove it"
        elif size % POINT_BYTES:
            fault = f"is truncated: {size} bytes is not a whole number of 16-byte points. Download it again"
        elif size > POINT_LIMIT * POINT_BYTES:
            fault = f"holds more than {POINT_LIMIT:,} points. Split it"
        elif labelled and size // POINT_BYTES * LABEL_BYTES != label_size:
            fault = (
                f"has {size // POINT_BYTES} points, but {self._path('labels', stem)} has "
                f"{label_size / LABEL_BYTES:.10g} labels. One is truncated or misplaced: download both again"
            )
        else:
            return
        raise InputError(f"{self._path('scan', stem)} {fault}.")

    def _check_calibration(self) -> None:
        if self._calibration_checked:
            return
        path = self.inventory.root / self.folder / "calib.txt"
        if path.name not in self.inventory.sizes(self.folder):
            raise InputError(f"{path} is missing. {_ARCHIVES['calibration']}")
        if self.inventory.live:
            parse_camera(read_raw(path), path, (1, 1))
        self._calibration_checked = True


def part_path(folder: Path, role: str, stem: str) -> Path:
    if role == "calibration":
        return folder / "calib.txt"
    subfolder, suffix = _PARTS[role]
    return folder / subfolder / (stem + suffix)


def read_frame(folder: Path, stem: str, digests: Mapping[str, str | None], class_map: ClassMap) -> Capture:
    """`digests` names the roles to read, and the content that each must have, if that is known."""
    paths = {role: part_path(folder, role, stem) for role in digests}
    content = {role: read_raw(paths[role], digest) for role, digest in digests.items()}
    points = np.frombuffer(content["scan"], "<f4").reshape(-1, 4)
    classes = np.full(len(points), IGNORED, np.int16)
    if "labels" in content:
        raw_ids = np.frombuffer(content["labels"], "<u4") & 0xFFFF  # the high bits are the instance
        classes = class_map.to_classes(raw_ids, paths["labels"])
    photos = []
    if "image" in content:
        size = image_size(content["image"], paths["image"])
        camera = parse_camera(content["calibration"], paths["calibration"], size)
        photos.append(Photo(camera, content["image"]))
    return Capture(points, classes, tuple(photos), paths["scan"])
