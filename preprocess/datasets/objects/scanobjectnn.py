"""ScanObjectNN (Uy et al., ICCV 2019): the hardest variant, PB_T50_RS, of the main split."""

import re
from collections.abc import Sequence

from preprocess.cache.inventory import Inventory
from preprocess.capture import Capture
from preprocess.datasets.base import PublishedScore, RawFrame
from preprocess.datasets.objects.base import ObjectDataset, Shape, Shapes, classified, numbered_classes
from preprocess.datasets.objects.h5 import list_labels, read_points
from preprocess.errors import InputError

NAMES = (
    *("bag", "bin", "box", "cabinet", "chair", "desk", "display", "door"),
    *("shelf", "table", "bed", "pillow", "sink", "sofa", "toilet"),
)
_FILES = {
    "train": "training_objectdataset_augmentedrot_scale75.h5",
    "test": "test_objectdataset_augmentedrot_scale75.h5",
}


class ScanObjectNN(ObjectDataset):
    class_map = numbered_classes(NAMES)
    features = ()
    task = "classification"
    layout = f"h5_files/main_split/{_FILES['train']}"
    folders = ("h5_files/main_split", "main_split")

    @property
    def published(self) -> Sequence[PublishedScore]:
        source = "Point Cloud Mamba paper, Table 2"
        return [
            PublishedScore("PCM", source, {"oa": 0.881, "macc": 0.866}),
            PublishedScore("PCM-Tiny", source, {"oa": 0.869, "macc": 0.850}),
            PublishedScore("PointNeXt", source, {"oa": 0.877, "macc": 0.858}),
        ]

    def list_shapes(self, inventory: Inventory, folder: str) -> Shapes:
        # The other variants' files have the same names, and those without background the same counts.
        if re.fullmatch(r"main_split_nobg|split\d(_nobg)?", (self.root / folder).resolve().name):
            raise InputError(f"dataset.root: {self.root} is another variant. Set it to h5_files/main_split.")
        shapes = {
            f"{part}/{NAMES[label]}/{row:05}": Shape(part, row, file, "h5")
            for part, file in _FILES.items()
            if file in inventory.sizes(folder)
            for row, label in enumerate(list_labels(inventory, f"{folder}/{file}", len(NAMES)))
        }
        return Shapes(shapes, {"train": 11416, "test": 2882})

    def read(self, frame: RawFrame) -> Capture:
        part, name, _ = frame.id.split("/")
        path = self.path(_FILES[part])
        return classified(read_points(path, frame.digests["h5"])[frame.number], NAMES.index(name), path)
