"""ShapeNetPart (Yi et al., SIGGRAPH Asia 2016), in PointNet++'s edition with normals."""

from collections.abc import Sequence

import numpy as np

from preprocess.cache.inventory import Inventory, read_raw
from preprocess.capture import NORMAL, Capture
from preprocess.datasets.base import PublishedScore, RawFrame
from preprocess.datasets.objects.base import (
    ObjectDataset,
    Shape,
    Shapes,
    numbered_classes,
    present_shapes,
    read_names,
    remembered,
    upright,
)
from preprocess.errors import InputError
from preprocess.formats.text_table import read_table

# Each category's folder and parts
_CATEGORIES = {
    "airplane": ("02691156", range(0, 4)),
    "bag": ("02773838", range(4, 6)),
    "cap": ("02954340", range(6, 8)),
    "car": ("02958343", range(8, 12)),
    "chair": ("03001627", range(12, 16)),
    "earphone": ("03261776", range(16, 19)),
    "guitar": ("03467517", range(19, 22)),
    "knife": ("03624134", range(22, 24)),
    "lamp": ("03636649", range(24, 28)),
    "laptop": ("03642806", range(28, 30)),
    "motorbike": ("03790512", range(30, 36)),
    "mug": ("03797390", range(36, 38)),
    "pistol": ("03948459", range(38, 41)),
    "rocket": ("04099429", range(41, 44)),
    "skateboard": ("04225987", range(44, 47)),
    "table": ("04379243", range(47, 50)),
}
_PARTS = {name: parts for name, (_, parts) in _CATEGORIES.items()}
_NAMES = {synset: name for name, (synset, _) in _CATEGORIES.items()}
_OFFICIAL = {"train": 12137, "val": 1870, "test": 2874}  # entries in each list


class ShapeNetPart(ObjectDataset):
    class_map = numbered_classes([f"{name}_{n}" for name, parts in _PARTS.items() for n in range(len(parts))])
    features = NORMAL
    task = "parts"
    categories = _PARTS
    layout = "shapenetcore_partanno_segmentation_benchmark_v0_normal"
    folders = (layout,)

    @property
    def published(self) -> Sequence[PublishedScore]:
        # The paper leaves these scores to its supplement.
        source = "Point Cloud Mamba's released weights, with voting"
        return [
            PublishedScore("PCM", source, {"instance_miou": 0.873, "class_miou": 0.856}),
            PublishedScore("PCM-Tiny", source, {"instance_miou": 0.871, "class_miou": 0.852}),
        ]

    def list_shapes(self, inventory: Inventory, folder: str) -> Shapes:
        """The official lists overlap. A shape is kept once, and never trained on if it is a test shape."""
        lists, listed, official = f"{folder}/train_test_split", {}, dict(_OFFICIAL)
        seen = set()
        for part in ("test", "val", "train"):
            table = f"shuffled_{part}_file_list.json"
            there = table in inventory.sizes(lists)
            entries = remembered(inventory, f"{lists}/{table}", read_names) if there else []
            for number, entry in enumerate(entries):
                synset, stem = f"/{entry}".split("/")[-2:]
                if synset not in _NAMES:
                    raise InputError(
                        f"{inventory.root / lists / table} lists {entry!r}, which is in none of the 16 "
                        "categories. Download it again."
                    )
                file = f"{synset}/{stem}.txt"
                if file in seen:
                    official[part] -= 1
                else:
                    seen.add(file)
                    listed[f"{part}/{_NAMES[synset]}/{stem}"] = Shape(part, number, file)
        return Shapes(present_shapes(inventory, folder, listed), official)

    def read(self, frame: RawFrame) -> Capture:
        _, name, stem = frame.id.split("/")
        synset, parts = _CATEGORIES[name]
        path = self.path(f"{synset}/{stem}.txt")
        table = read_table(read_raw(path, frame.digests["text"]), path, 7)
        strays = table[~np.isin(table[:, 6], parts), 6]
        if len(strays):
            raise InputError(
                f"{path} holds part {strays[0]:g}, but the parts of {name} are {parts[0]} to {parts[-1]}. "
                "Download it again."
            )
        classes, category = table[:, 6].astype(np.int16), list(_CATEGORIES).index(name)
        return Capture(upright(table[:, :6]), classes, (), path, kind="object", category=category)
