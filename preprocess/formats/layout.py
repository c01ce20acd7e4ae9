"""What the names of files and folders say they hold."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath

from preprocess.errors import InputError

TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".asc", ".pts", ".xyz", ".xyzi", ".xyzn", ".xyzrgb")
CLOUD_SUFFIXES = (".bin", ".ply", ".pcd", ".las", ".laz", ".e57", ".npy", *TEXT_SUFFIXES)
KITTI_LABELS, NUSCENES_LABELS = ".label", "_lidarseg.bin"
LABEL_ENDINGS = (KITTI_LABELS, NUSCENES_LABELS, ".labels", ".labels.txt", ".labels.npy")
CLASS_LIST = "classes.txt"
PREDICTED = ".feast-mamba-labels.json"  # lists what predict wrote in a folder
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NOT_CLOUDS = re.compile(
    r"(classes|calib.*|readme.*|licen[cs]e.*|notes|poses|times|timestamps.*|train|val|test|trainval)\.txt"
)
# KITTI's, whose text files are no clouds
_FOLDERS_WITHOUT_CLOUDS = re.compile(r"calib|labels|label_\d+|image_\d+|oxts|planes|voxels|.*\.zarr")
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


def cloud_folders(root: Path, skipped: Collection[Path] = ()) -> Iterator[Path]:
    """The root and the folders below it, without those that hold no clouds or that predict wrote."""
    seen = {path.resolve() for path in skipped} - {root.resolve()}
    for name, below, files in os.walk(root, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen or (PREDICTED in files and folder != root):
            below.clear()
            continue
        seen.add(folder.resolve())
        if len(seen) > _MOST_FOLDERS:
            raise InputError(
                f"{root} has over {_MOST_FOLDERS:,} folders. Name the one that holds the clouds."
            )
        below[:] = sorted(
            one for one in below if one[0] != "." and not _FOLDERS_WITHOUT_CLOUDS.fullmatch(one.lower())
        )
        yield folder
