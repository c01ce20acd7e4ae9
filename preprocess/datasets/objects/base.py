"""What the benchmarks of single objects share. Each has a test split and none for validation."""

import json
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from preprocess.arrays import Float32
from preprocess.cache.inventory import Inventory, read_raw
from preprocess.capture import Capture
from preprocess.datasets.base import ClassMap, Dataset, RawFrame, Survey
from preprocess.datasets.splits import select_frames, under
from preprocess.errors import InputError

_NO_CLASS = 255  # no file holds it, but a prediction needs an id for a masked point


class Shape(NamedTuple):
    group: str
    number: int
    file: str  # in the download's folder
    role: str = "text"


class Shapes(NamedTuple):
    found: dict[str, Shape]  # by frame ID, which begins with an official part such as "train"
    official: Mapping[str, int]  # shapes in each part of the whole download


class ObjectDataset(Dataset):
    has_validation = False
    layout: ClassVar[str]  # what the root should hold, for messages
    folders: ClassVar[tuple[str, ...]]  # where the archive unpacks to; the root may also be that folder

    @abstractmethod
    def list_shapes(self, inventory: Inventory, folder: str) -> Shapes: ...

    def survey(self, splits: Sequence[str], *, needs_images: bool) -> Survey:
        if needs_images:
            raise InputError(f"{self.settings.name} has no images. Choose a preset without a camera.")
        inventory = Inventory(self.root, self.cache_root, rescan=self.settings.rescan)
        folder = inventory.remembered(f"{self.settings.name} folder", self._folder)
        shapes, counts = self.list_shapes(inventory, folder)
        ids = list(shapes)
        official = {
            split: {part: count for part, count in counts.items() if (part != "test") == (split == "train")}
            for split in splits
        }
        chosen = select_frames(self, official, lambda member: under(member, ids), self.layout)
        files = {}
        for frame_id in chosen.all_ids:
            parent, _, name = f"{folder}/{shapes[frame_id].file}".rpartition("/")
            files[frame_id] = (parent, name)
        digests = inventory.digests(files.values())
        frames = {}
        for frame_id, file in files.items():
            group, number, _, role = shapes[frame_id]
            frames[frame_id] = RawFrame(frame_id, group, number, {role: digests[file]})
        return chosen.survey(frames)

    def path(self, file: str) -> Path:
        return self.root / self._folder() / file

    def _folder(self) -> str:
        return next((folder for folder in self.folders if (self.root / folder).is_dir()), ".")


def numbered_classes(names: Sequence[str]) -> ClassMap:
    return ClassMap({name: (number,) for number, name in enumerate(names)}, (_NO_CLASS,))


def upright(vectors: Float32) -> Float32:
    """[N, 3k] points or normals, given a quarter turn about x that takes y to z."""
    turned = vectors.reshape(-1, 3)[:, [0, 2, 1]] * np.array([1, -1, 1], np.float32)
    return turned.reshape(vectors.shape)


def classified(xyz: Float32, label: int, source: Path) -> Capture:
    """`xyz` has y up."""
    return Capture(upright(xyz), np.full(len(xyz), label, np.int16), (), source, kind="object")


def remembered(inventory: Inventory, file: str, parse: Callable[[Path], Any]) -> Any:
    """The JSON value that `parse` makes of a file, which outlasts the mount."""
    return json.loads(inventory.remembered(file, lambda: json.dumps(parse(inventory.root / file))))


def read_words(path: Path) -> list[str]:
    return read_raw(path).decode("utf-8-sig", "replace").split()


def read_names(path: Path) -> list[str]:
    try:
        names = json.loads(read_raw(path))
    except ValueError:
        names = None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{path} is not a JSON list of names. Download it again.")
    return names


def present_shapes(inventory: Inventory, folder: str, listed: Mapping[str, Shape]) -> dict[str, Shape]:
    """Those of the listed shapes whose files, each in a subfolder, are there."""
    subfolders = {shape.file.partition("/")[0] for shape in listed.values()}
    sizes = {
        f"{subfolder}/{name}": size
        for subfolder in subfolders
        for name, size in inventory.sizes(f"{folder}/{subfolder}").items()
    }
    for shape in listed.values():
        if sizes.get(shape.file) == 0:
            path = inventory.root / folder / shape.file
            raise InputError(f"{path} is empty. Download it again, or remove it.")
    return {frame_id: shape for frame_id, shape in listed.items() if shape.file in sizes}
