"""What the names of files and folders say they hold."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from preprocess.errors import InputError

TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".asc", ".pts", ".xyz", ".xyzi", ".xyzn", ".xyzrgb")
CLOUD_SUFFIXES = (".bin", ".ply", ".pcd", ".las", ".laz", ".e57", ".npy", *TEXT_SUFFIXES)
KITTI_LABELS, NUSCENES_LABELS = ".label", "_lidarseg.bin"
LABEL_ENDINGS = (KITTI_LABELS, NUSCENES_LABELS, ".labels", ".labels.txt", ".labels.npy")
CLASS_LIST = "classes.txt"
PROJECTION = ".prj"  # a CRS as WKT, beside the cloud
CONFIDENCE_ENDING = ".confidence.npz"  # follows the name of an output that has no room for fields
PREDICTED = ".feast-mamba-labels.json"  # marks a folder that predict wrote; earlier releases list files in it
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NOT_CLOUDS = re.compile(r"(classes|calib(_.*)?|readme.*|licen[cs]e.*|notes|poses|times|timestamps.*)\.txt")
_KITTI_EXTRAS = re.compile(r"calib|label_\d+|image_\d+|oxts|planes|predictions|voxels")
_MOST_FOLDERS = 200_000


def is_cloud(name: str) -> bool:
    name = name.lower()
    return (
        name.endswith(CLOUD_SUFFIXES) and not name.endswith(LABEL_ENDINGS) and not _NOT_CLOUDS.fullmatch(name)
    )


def cloud_stem(name: str) -> str:
    return name[: -len(".pcd.bin")] if name.lower().endswith(".pcd.bin") else PurePath(name).stem


def split_of(folder_name: str) -> str | None:
    return _SPLITS.get(folder_name.lower())


def cloud_folders(root: Path, skipped: Path) -> Iterator[Path]:
    """The root and the folders below it, without hidden ones and those of KITTI that hold no clouds."""
    skipped = skipped.resolve()
    for count, (name, below, _) in enumerate(os.walk(root, followlinks=True)):
        if count == _MOST_FOLDERS:
            raise InputError(f"{root} has over {count:,} folders. Name the one that holds the clouds.")
        folder, is_kitti = Path(name), any(one.startswith("velodyne") for one in below)
        below[:] = sorted(
            one
            for one in below
            if not (one[0] == "." or one.endswith(".zarr") or (is_kitti and _KITTI_EXTRAS.fullmatch(one)))
            and (real := (folder / one).resolve()) != skipped
            and not folder.resolve().is_relative_to(real)  # a link back up
        )
        yield folder
