"""The clouds of a user's folder, and the files that go with each."""

import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from preprocess.cache.inventory import Inventory
from preprocess.datasets.base import RawFrame
from preprocess.errors import InputError
from preprocess.formats.companions import Tree, calibration_files
from preprocess.formats.layout import CLOUD_SUFFIXES, PREDICTED, cloud_folders, cloud_stem
from preprocess.formats.pointcept import COORDINATES

LAYOUT = f"labelled clouds ({', '.join(CLOUD_SUFFIXES)}), loose or in train/ and val/"
_KITTI_FOLDERS = re.compile(r"^(dataset/)?sequences/|(?<![^/])velodyne/")  # they are no part of a frame's ID


class FolderFiles:
    def __init__(self, inventory: Inventory, cache_root: Path) -> None:
        self.inventory, self.root = inventory, inventory.root
        self.tree = Tree(self.root, self._names)
        folders = json.loads(inventory.remembered("folders", lambda: self._walk(cache_root)))
        self.folders = [self.root / name for name in folders]
        self._predicted = {self.root / name for name, written in folders.items() if written} - {self.root}
        self.clouds: dict[str, Path] = {}  # by frame ID
        for cloud in (cloud for folder in self.folders for cloud in self.tree.clouds(folder)):
            if (other := self.clouds.setdefault(self._frame_id(cloud), cloud)) != cloud:
                raise InputError(
                    f"{self.root} has both {other.relative_to(self.root)} and "
                    f"{cloud.relative_to(self.root)}. Rename or remove one."
                )
        if not self.clouds:
            fault = "holds no clouds" if self.root.exists() else "does not exist"
            raise InputError(f"dataset.root: {self.root} {fault}. Set it to a folder of {LAYOUT}.")

    def frames(self, ids: Iterable[str], *, images: bool) -> dict[str, RawFrame]:
        """A digest's key is `role:path`, since the names do not follow from the ID."""
        files = {frame_id: self._files(self.clouds[frame_id], images) for frame_id in ids}
        digests = self.inventory.digests(file for roles in files.values() for file in roles.values())
        groups: dict[str, dict[str, int]] = {}
        for frame_id in sorted(self.clouds):
            numbers = groups.setdefault(_group(frame_id), {})
            numbers[frame_id] = len(numbers)
        return {
            frame_id: RawFrame(
                frame_id,
                _group(frame_id),
                groups[_group(frame_id)][frame_id],
                {f"{role}:{Path(*file).as_posix()}": digests[file] for role, file in roles.items()},
            )
            for frame_id, roles in files.items()
        }

    def size(self, frame_id: str) -> int:
        """Of the cloud's file, in bytes."""
        cloud = self.clouds[frame_id]
        return self.inventory.sizes(str(cloud.parent.relative_to(self.root)))[cloud.name]

    def is_predicted(self, frame_id: str) -> bool:
        """Whether the cloud lies in a subfolder that `predict` wrote to."""
        return not self._predicted.isdisjoint(self.clouds[frame_id].parents)

    def _walk(self, cache_root: Path) -> str:
        folders = cloud_folders(self.root, cache_root)
        return json.dumps({str(one.relative_to(self.root)): (one / PREDICTED).exists() for one in folders})

    def _names(self, folder: Path) -> Collection[str]:
        return (
            self.inventory.sizes(str(folder.relative_to(self.root)))
            if folder.is_relative_to(self.root)
            else ()
        )

    def _frame_id(self, cloud: Path) -> str:
        named = cloud.parent if cloud.name == COORDINATES else cloud.with_name(cloud_stem(cloud.name))
        return _KITTI_FOLDERS.sub("", named.relative_to(self.root).as_posix())

    def _files(self, cloud: Path, images: bool) -> dict[str, tuple[str, str]]:
        files = {"cloud": cloud} | {f"part{n}": part for n, part in enumerate(self.tree.parts(cloud))}
        if labels := self.tree.labels(cloud):
            files["labels"] = labels
        cameras = self.tree.cameras(cloud) if images else []
        for number, (image, calibration) in enumerate(cameras):
            files |= {f"image{number}": image, f"calibration{number}": calibration}
            for other in calibration_files(calibration)[1:]:
                if self.tree.file(other.parent, other.name):
                    files[f"mount{number}"] = other
        return {role: (str(path.parent.relative_to(self.root)), path.name) for role, path in files.items()}


def paths_of(frame: RawFrame, root: Path) -> dict[str, Path]:
    """By role."""
    return {role: root / path for role, _, path in (key.partition(":") for key in frame.digests) if path}


def _group(frame_id: str) -> str:
    return frame_id.partition("/")[0] if "/" in frame_id else "clouds"
