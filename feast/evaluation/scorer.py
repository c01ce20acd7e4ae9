"""A benchmark's scores, by its own definition."""

from typing import Any

import numpy as np

from feast.evaluation.confusion import Confusion
from preprocess.arrays import Array
from preprocess.datasets.base import Dataset


class Scorer:
    def __init__(self, dataset: Dataset) -> None:
        self.confusion = Confusion(dataset.class_map.names, scores_empty_classes=dataset.scores_empty_classes)
        self._categories = list(dataset.categories.items())
        self._shape_ious: dict[str, list[float]] = {}

    def add(self, truth: Array, predicted: Array, category: int = 0) -> None:
        self.confusion.add(truth, predicted)
        if self._categories:
            name, parts = self._categories[category]
            self._shape_ious.setdefault(name, []).append(shape_iou(truth, predicted, parts))

    def summary(self) -> dict[str, float]:
        """In part segmentation, `miou` is the benchmark's own figure: the mean over shapes."""
        summary = self.confusion.summary()
        if self._shape_ious:
            instance = float(np.concatenate(list(self._shape_ious.values())).mean())
            summary |= {
                "miou": instance,
                "instance_miou": instance,
                "class_miou": float(np.mean(list(self._per_category().values()))),
            }
        return summary

    def scores(self) -> dict[str, Any]:
        per_category = {"per_category": self._per_category()} if self._shape_ious else {}
        return self.confusion.scores() | self.summary() | per_category

    def _per_category(self) -> dict[str, float]:
        return {name: float(np.mean(ious)) for name, ious in self._shape_ious.items()}


def shape_iou(truth: Array, predicted: Array, parts: range) -> float:
    """Mean IoU over a category's parts. A part that is neither true nor predicted counts as 1."""
    true, found = (classes[truth >= 0] == np.array(parts)[:, None] for classes in (truth, predicted))
    unions = (true | found).sum(axis=1)
    return float(np.where(unions, (true & found).sum(axis=1) / np.maximum(unions, 1), 1).mean())
