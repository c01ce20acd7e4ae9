"""Where a model goes wrong: by distance, by what the cameras see, and by frame."""

from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from feast.evaluation.confusion import Confusion
from feast.evaluation.predictor import Labelled
from feast.evaluation.scorer import Scorer, shape_iou
from feast.view.render import Rendering
from feast.view.sheet import encoded
from feast.view.subject import Subject
from preprocess.arrays import Array
from preprocess.cache.keys import key_of
from preprocess.datasets.base import Dataset
from preprocess.files import whole_folder
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST
from preprocess.stages.store import Frames

DISTANCES = (0, 2, 5, 10, 20, 30, 50, 100)  # metres at which each band starts
WORST_FRAMES = 6
_PICTURE_SIZE = (480, 300)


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

    def draw(self, store: Frames, folder: Path) -> list[dict[str, Any]]:
        """Replace `folder` with the frames' pictures, and describe them, the worst first."""
        with whole_folder(folder, replace=True) as draft:
            return [self._draw(place, store, draft, folder.name) for place in range(len(self._worst))]

    def _draw(self, place: int, store: Frames, draft: Path, folder: str) -> dict[str, Any]:
        one, names = self._worst[place], self._dataset.class_map.names
        subject = Subject(store.frame(one.frame_id), self._dataset, [INGEST.name], one.predicted)
        cloud, colourings = subject.cloud, subject.labels
        record: dict[str, Any] = {"frame": one.frame_id, "score": one.score}
        if self._dataset.task == "classification":
            record |= {"truth": names[cloud.classes[0]], "predicted": names[one.predicted[0]]}
            colourings = {"height": subject.measured["height"]}
        else:
            record["classes"] = [names[n] for n in np.union1d(cloud.classes, one.predicted) if n >= 0]
        rendering, files = Rendering(cloud.xyz, cloud.kind, _PICTURE_SIZE), {}
        for name, colouring in colourings.items():
            file = draft / f"{place + 1}-{name}.jpg"
            file.write_bytes(encoded(rendering.paint(colouring.rgb), ".jpg"))
            files[name] = f"{folder}/{file.name}"
        return record | {"pictures": files}
