"""A dataset: scans saved as ROOT/<site>/<name>.npz, with the arrays `xyz`, `reflectivity` and `label`.

preset: folder-feast-points
dataset: {name: "my_dataset:Quarry", root: /data/quarry, full_scale: 255}
model: {size: small}
"""

from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

import feast


class QuarrySettings(feast.DatasetSettings):
    """Further keys for the config's `dataset` section."""

    full_scale: PositiveFloat = 255


class Quarry(feast.FileDataset):
    settings_type = QuarrySettings
    class_map = feast.ClassMap({"floor": (1,), "wall": (2, 3)}, ignored_ids=(0,))
    features = ("intensity",)
    splits: ClassVar = {"train": ["north", "east"], "val": ["south"]}

    def files(self) -> dict[str, list[Path]]:
        return {f"{path.parent.name}/{path.stem}": [path] for path in self.root.glob("*/*.npz")}

    def load(self, path: Path) -> feast.Capture:
        """Points are in metres with z up. A "scan" has its sensor at the origin; a "room" is any other."""
        with np.load(path) as arrays:
            points = np.column_stack([arrays["xyz"], arrays["reflectivity"] / self.settings.full_scale])
            classes = self.class_map.to_classes(arrays["label"], path)
        return feast.Capture(points, classes, photos=(), source=path, kind="scan")
