"""Which files of a folder are clouds, and which labels, images and calibrations go with each."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePath

TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".asc", ".pts", ".xyz", ".xyzi", ".xyzn", ".xyzrgb")
CLOUD_SUFFIXES = (".bin", ".ply", ".pcd", ".las", ".laz", ".e57", ".npy", *TEXT_SUFFIXES)
KITTI_LABELS, NUSCENES_LABELS = ".label", "_lidarseg.bin"
LABEL_ENDINGS = (KITTI_LABELS, NUSCENES_LABELS, ".labels", ".labels.txt", ".labels.npy")
CLASS_LIST, KITTI_CALIBRATION = "classes.txt", "calib.txt"
SPLIT_FOLDERS = ("train", "val")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
_CALIBRATION_SUFFIXES = (".yaml", ".yml", ".json")
_NOT_CLOUDS = (CLASS_LIST, KITTI_CALIBRATION, "readme.txt", "license.txt", "poses.txt", "times.txt")


def is_cloud(name: str) -> bool:
    name = name.lower()
    return name.endswith(CLOUD_SUFFIXES) and not name.endswith(LABEL_ENDINGS) and name not in _NOT_CLOUDS


def cloud_stem(name: str) -> str:
    return name[: -len(".pcd.bin")] if name.lower().endswith(".pcd.bin") else PurePath(name).stem


class Listing:
    """One folder's file names. Companions are found in any letter case."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = {name.lower(): name for name in sorted(names)}
        self.clouds = sorted(filter(is_cloud, names))
        stems = {cloud_stem(name).lower() for name in self.clouds}
        self._images: dict[str, list[str]] = defaultdict(list)
        for lower, name in self._names.items():
            if lower.endswith(_IMAGE_SUFFIXES):
                stem = PurePath(lower).stem
                self._images[stem if stem in stems else stem.rpartition(".")[0]].append(name)

    def first(self, *names: str) -> str | None:
        return next((self._names[name.lower()] for name in names if name.lower() in self._names), None)

    def labels(self, cloud: str) -> str | None:
        return self.first(*(cloud_stem(cloud) + ending for ending in LABEL_ENDINGS))

    def images(self, cloud: str) -> list[str]:
        """STEM.png, or STEM.CAMERA.png for each camera."""
        return self._images.get(cloud_stem(cloud).lower(), [])

    def calibration(self, cloud: str, image: str) -> str | None:
        """The image's own, its camera's, or the folder's."""
        stem = PurePath(image).stem
        camera = stem[len(cloud_stem(cloud)) :]
        # A file for the whole folder cannot describe each of several named cameras.
        stems = (stem, f"calibration{camera}")
        named = [one + suffix for one in stems for suffix in _CALIBRATION_SUFFIXES]
        return self.first(*named, *([] if camera else [KITTI_CALIBRATION]))
