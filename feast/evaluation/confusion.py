"""Scores from one confusion matrix over all points."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from preprocess.arrays import Array


class Confusion:
    """Rows are true classes and columns predicted ones. A last column counts points left without a label."""

    def __init__(self, names: Sequence[str], *, scores_empty_classes: bool = True) -> None:
        """An empty class is neither true nor predicted anywhere. It scores 0, or is left out of `miou`."""
        self.scores_empty_classes = scores_empty_classes
        self.names = list(names)
        self.counts = np.zeros((len(names), len(names) + 1), np.int64)

    def add(self, truth: Array, predicted: Array) -> None:
        """Points whose truth is -1 are dropped. A prediction of -1 is a miss."""
        scored, columns = truth >= 0, self.counts.shape[1]
        cells = truth[scored].astype(np.int64) * columns + predicted[scored] % columns
        self.counts += np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)

    def summary(self) -> dict[str, float]:
        """`miou_present` and `macc` average the classes that have true points."""
        hits, points = self.counts.diagonal(), self.counts.sum(axis=1)
        present = max(int(np.count_nonzero(points)), 1)
        scored = len(self.names) if self.scores_empty_classes else int(np.count_nonzero(self._unions()))
        return {
            "miou": float(self._iou().sum() / max(scored, 1)),
            "miou_present": float(self._iou().sum() / present),
            "macc": float((hits / np.maximum(points, 1)).sum() / present),
            "oa": float(hits.sum() / max(int(points.sum()), 1)),
        }

    def scores(self) -> dict[str, Any]:
        return self.summary() | {
            "per_class": dict(zip(self.names, self._iou().tolist(), strict=True)),
            "class_points": dict(zip(self.names, self.counts.sum(axis=1).tolist(), strict=True)),
            "points_scored": int(self.counts.sum()),
        }

    def _unions(self) -> Array:
        return self.counts.sum(axis=1) + self.counts.sum(axis=0)[:-1] - self.counts.diagonal()

    def _iou(self) -> Array:
        return self.counts.diagonal() / np.maximum(self._unions(), 1)
