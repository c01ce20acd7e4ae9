"""ModelNet40 (Wu et al., CVPR 2015), as PointNet's HDF5 files or PointNet++'s resampled text files."""

import re
from collections.abc import Sequence

from preprocess.cache.inventory import Inventory, read_raw
from preprocess.capture import Capture
from preprocess.datasets.base import PublishedScore, RawFrame
from preprocess.datasets.objects.base import (
    ObjectDataset,
    Shape,
    Shapes,
    classified,
    numbered_classes,
    present_shapes,
    read_names,
    read_words,
    remembered,
)
from preprocess.datasets.objects.h5 import list_labels, read_points
from preprocess.errors import InputError
from preprocess.formats.text_table import read_table

NAMES = (
    *("airplane", "bathtub", "bed", "bench", "bookshelf", "bottle", "bowl", "car", "chair", "cone", "cup"),
    *("curtain", "desk", "door", "dresser", "flower_pot", "glass_box", "guitar", "keyboard", "lamp"),
    *("laptop", "mantel", "monitor", "night_stand", "person", "piano", "plant", "radio", "range_hood"),
    *("sink", "sofa", "stairs", "stool", "table", "tent", "toilet", "tv_stand", "vase", "wardrobe", "xbox"),
)
_ROWS = {"train": 2048, "test": 1024}  # the leading rows of a shape that the benchmark uses
_H5_FILE = re.compile(r"ply_data_(train|test)(\d+)\.h5")


class ModelNet40(ObjectDataset):
    class_map = numbered_classes(NAMES)
    features = ()
    task = "classification"
    layout = "modelnet40_ply_hdf5_2048 or modelnet40_normal_resampled (the .off meshes are not read)"
    folders = ("modelnet40_ply_hdf5_2048", "modelnet40_normal_resampled")

    @property
    def published(self) -> Sequence[PublishedScore]:
        source = "Point Cloud Mamba paper, Table 2"
        return [
            PublishedScore("PCM", source, {"oa": 0.934, "macc": 0.907}),
            PublishedScore("PCM-Tiny", source, {"oa": 0.931, "macc": 0.906}),
            PublishedScore("PointNeXt", source, {"oa": 0.932, "macc": 0.908}),
        ]

    def list_shapes(self, inventory: Inventory, folder: str) -> Shapes:
        if any(map(_H5_FILE.fullmatch, inventory.sizes(folder))):
            return Shapes(_h5_shapes(inventory, folder), {"train": 9840, "test": 2468})
        return Shapes(_text_shapes(inventory, folder), {"train": 9843, "test": 2468})

    def read(self, frame: RawFrame) -> Capture:
        part, name, stem = frame.id.split("/")
        if "h5" in frame.digests:
            path = self.path(f"ply_data_{frame.group}.h5")
            xyz = read_points(path, frame.digests["h5"])[frame.number]
        else:
            path = self.path(_text_file(name, stem))
            xyz = read_table(read_raw(path, frame.digests["text"]), path, 6)[:, :3]
        return classified(xyz[: _ROWS[part]], NAMES.index(name), path)


def _h5_shapes(inventory: Inventory, folder: str) -> dict[str, Shape]:
    files, shapes = inventory.sizes(folder), {}
    order = f"{folder}/shape_names.txt"
    if "shape_names.txt" in files and remembered(inventory, order, read_words) != list(NAMES):
        raise InputError(
            f"{inventory.root / order} does not list the 40 classes in order. Use the official download."
        )
    for match in filter(None, map(_H5_FILE.fullmatch, sorted(files))):
        file, (part, count) = match[0], match.groups()
        table = f"ply_data_{part}_{count}_id2file.json"
        meshes = dict(
            enumerate(remembered(inventory, f"{folder}/{table}", read_names) if table in files else ())
        )
        for row, label in enumerate(list_labels(inventory, f"{folder}/{file}", len(NAMES))):
            # A shape goes by its mesh's number, as in the text edition, or failing that by its place.
            mesh = re.search(rf"\b{NAMES[label]}_(\d+)\b", meshes.get(row, ""))
            prefix = f"{part}/{NAMES[label]}/"
            stem = mesh[1] if mesh and prefix + mesh[1] not in shapes else f"{count}-{row:04}"
            shapes[prefix + stem] = Shape(part + count, row, file, "h5")
    return shapes


def _text_shapes(inventory: Inventory, folder: str) -> dict[str, Shape]:
    files, listed = inventory.sizes(folder), {}
    for part in _ROWS:
        table = f"modelnet40_{part}.txt"
        entries = remembered(inventory, f"{folder}/{table}", read_words) if table in files else ()
        for number, entry in enumerate(entries):
            name, _, stem = entry.rpartition("_")
            if name not in NAMES or not stem.isdecimal():
                raise InputError(
                    f"{inventory.root / folder / table} lists {entry!r}, which is no shape's name like "
                    "airplane_0001. Mend it, or download it again."
                )
            listed[f"{part}/{name}/{stem}"] = Shape(part, number, _text_file(name, stem))
    return present_shapes(inventory, folder, listed)


def _text_file(name: str, stem: str) -> str:
    return f"{name}/{name}_{stem}.txt"
