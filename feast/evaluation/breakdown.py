"""Where a model goes wrong: by distance, by what the cameras see, and by frame."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from feast.evaluation.confusion import Confusion
from feast.evaluation.predictor import Labelled
from feast.evaluation.scorer import Scorer, shape_iou
from preprocess.arrays import Array
from preprocess.cache.keys import key_of
from preprocess.datasets.base import Dataset
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST
from preprocess.stages.store import Frames

DISTANCES = (0, 2, 5, 10, 20, 30, 50, 100)  # metres at which each band starts
WORST_FRAMES = 6


class ByDistance:
    """From the sensor, or from the middle of a cloud that has none. Masked points have no distance."""

    def __init__(self, dataset: Dataset) -> None:
        self._bands = [Confusion(dataset.class_map.names) for _ in DISTANCES]
        self._from = "sensor"

    def add(self, xyz: Array, truth: Array, predicted: Array, *, has_sensor: bool) -> None:
        self._from = "sensor" if has_sensor else "middle of the cloud"
        bands = np.digitize(np.einsum("ij,ij->i", xyz, xyz), np.square(DISTANCES[1:]))
        for number, confusion in enumerate(self._bands):
            rows = np.flatnonzero(bands == number)
            confusion.add(truth[rows], predicted[rows])

    def scores(self) -> dict[str, Any]:
        bands = [
            {"from": near, "to": far, "points_scored": int(confusion.counts.sum())}
            | {name: confusion.summary()[name] for name in ("miou_present", "oa")}
            for (near, far), confusion in zip(pairwise([*DISTANCES, None]), self._bands, strict=True)
            if confusion.counts.any()
        ]
        return {"measured_from": self._from, "bands": bands}


class ByCamera:
    def __init__(self, dataset: Dataset) -> None:
        self._on, self._off, self._outside, self._all_off = (Scorer(dataset) for _ in range(4))

    def add(self, one: Labelled) -> None:
        assert one.without_camera is not None
        seen = np.zeros(len(one.truth), bool)
        for links in one.frame.load(CORRESPONDENCES):
            seen[links.point[links.visible]] = True
        self._on.add(one.truth[seen], one.predicted[seen])
        self._off.add(one.truth[seen], one.without_camera[seen])
        self._outside.add(one.truth[~seen], one.predicted[~seen])
        self._all_off.add(one.truth, one.without_camera)  # the scan carries images to unseen points too

    def scores(self) -> dict[str, Any]:
        return {
            "in_camera_view": {"camera_on": self._on.scores(), "camera_off": self._off.scores()},
            "outside_camera_view": self._outside.scores(),
            "without_images": self._all_off.scores(),
        }


class _Ranked(NamedTuple):
    score: float
    lot: str  # breaks ties, so that wrong objects are not all of the first class
    frame_id: str
    predicted: Array


class WorstFrames:
    """By accuracy, or in part segmentation by the shape's mIoU. Only the worst frames' labels are held."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._worst: list[_Ranked] = []

    def add(self, frame_id: str, truth: Array, predicted: Array, category: int) -> None:
        if not (scored := truth >= 0).any():
            return
        if self._dataset.categories:
            score = shape_iou(truth, predicted, list(self._dataset.categories.values())[category])
        else:
            score = float(np.mean(truth[scored] == predicted[scored]))
        if score < 1:
            ranked = _Ranked(score, key_of(frame_id), frame_id, predicted)
            self._worst = sorted([*self._worst, ranked], key=lambda one: one[:2])[:WORST_FRAMES]

    def described(self, store: Frames) -> list[dict[str, Any]]:
        """The worst first. The report draws the pictures that are named here."""
        names, records = self._dataset.class_map.names, []
        for place, one in enumerate(self._worst, 1):
            truth = store.frame(one.frame_id).load(INGEST).classes
            record: dict[str, Any] = {"frame": one.frame_id, "score": one.score}
            if self._dataset.task == "classification":
                record |= {"truth": names[truth[0]], "predicted": names[one.predicted[0]]}
            else:
                record["classes"] = [names[n] for n in np.union1d(truth, one.predicted) if n >= 0]
            kinds = ["truth", "prediction", "error"] if "classes" in record else ["height"]
            records.append(record | {"pictures": {kind: f"worst/{place}-{kind}.jpg" for kind in kinds}})
        return records
