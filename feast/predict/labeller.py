"""A finished run, applied to arrays."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from feast.config.load import read_run_config
from feast.config.training import OpsSettings
from feast.evaluation.predictor import Predictor, fill_with_commonest
from feast.predict.blocks import blocks
from feast.predict.features import Features, Seen
from feast.training.checkpoints import load_model
from feast.training.runtime import start_runtime
from preprocess.arrays import Array, Int32
from preprocess.datasets.base import IGNORED, NORMAL, Kind, Photo
from preprocess.datasets.objects.base import upright
from preprocess.errors import InputError
from preprocess.formats.points import to_capture
from preprocess.geometry.voxels import CELL_LIMIT
from preprocess.progress import progress
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST
from preprocess.stages.memory import computed_frame

_log = logging.getLogger(__name__)
_SENSOR_REACH = 200  # metres; a cloud whose middle is farther from the origin was not scanned from there


@dataclass(frozen=True)
class _OneFrame:
    held: Frame

    def frame(self, frame_id: str) -> Frame:
        return self.held


class Labeller:
    def __init__(
        self, run: str | os.PathLike[str], *, device: str = "auto", threads: int | None = None
    ) -> None:
        """`run` is a folder under results/. Nothing outside it is read."""
        folder = Path(run)
        config = read_run_config(folder)
        ops = OpsSettings.model_validate({"device": device, "precision": "float32"})
        self.config = config.model_copy(
            update={"ops": ops, "train": config.train.model_copy(update={"loader_workers": 0})}
        )
        self.dataset = self.config.source
        training = json.loads((folder / "training.json").read_bytes())
        self._kind: Kind = training["kind"]
        self._trained = {name: Seen(*values) for name, values in training["features"].items()}
        self._runtime = start_runtime(self.config, threads or len(os.sched_getaffinity(0)))
        self._model = load_model(folder / "model.safetensors").to(self._runtime.device)

    @property
    def class_names(self) -> dict[int, str]:
        return {ids[0]: name for name, ids in self.dataset.class_map.ids.items()}

    def label(
        self,
        points: Array,
        fields: Mapping[str, Array] | None = None,
        *,
        photos: Sequence[Photo] = (),
        category: str | None = None,
        scales: Mapping[str, float] | None = None,
        source: str = "the cloud",
    ) -> Array:
        """One id of the run's dataset for each point, in order.

        `points` is [N, 3], or [N, 3 + F] with the run's features. `fields` holds [N] arrays by name, such as
        `intensity` or `red`. `category` is for part segmentation, and `source` names the cloud in messages.
        """
        xyz, fields = self._checked(np.asarray(points), fields or {}, source)
        features = Features(self._trained, fields, scales or {}, source)
        if self.config.uses_camera and not photos:
            _log.warning("%s has no camera image: it is labelled from its points alone.", source)
        finite = np.flatnonzero(np.isfinite(xyz).all(axis=1)).astype(np.int32)
        if len(xyz) and not len(finite):
            raise InputError(f"{source} has no finite point. Check its coordinate columns.")
        if len(finite) < len(xyz):
            _log.warning("%s: %d points are NaN or infinite.", source, len(xyz) - len(finite))
        classes, number = np.full(len(xyz), IGNORED, np.int16), self._category_number(category)
        parts = (
            [(finite, np.ones(len(finite), bool))]
            if self._kind == "object" and len(finite)
            else blocks(xyz, finite, self._widest)
        )
        with progress(source, len(finite), "points") as bar:
            for rows, own in parts:
                block = self._label_block(xyz[rows], rows, features, photos, number, source)
                classes[rows[own]] = block[own]
                bar.update(int(own.sum()))
        if not self.dataset.allows_no_label or self.dataset.task != "scenes":
            fill_with_commonest(classes)
        return self.dataset.class_map.to_ids(classes)

    @property
    def _widest(self) -> float:
        return CELL_LIMIT * self.config.voxelize.size / 4

    def _checked(
        self, points: Array, fields: Mapping[str, Array], source: str
    ) -> tuple[Array, dict[str, Array]]:
        names = list(self._trained)
        if points.ndim != 2 or points.shape[1] not in (3, 3 + len(names)):
            raise InputError(
                f"{source} has shape {points.shape}. Give [N, 3], or [N, {3 + len(names)}] for "
                f"{', '.join(['x', 'y', 'z', *names])}."
            )
        named = dict(zip(names, points[:, 3:].T, strict=False)) | {
            name: np.asarray(one) for name, one in fields.items()
        }
        for name, values in named.items():
            if name in (*names, "intensity") and values.shape != (len(points),):
                raise InputError(
                    f"{source}: {name} has shape {values.shape}, but there are {len(points)} points."
                )
        return points[:, :3].astype(np.result_type(points.dtype, np.float32), copy=False), named

    def _category_number(self, category: str | None) -> int:
        names = list(self.dataset.categories)
        if names and category not in names:
            raise InputError(f"this run labels parts, so it needs --category: one of {', '.join(names)}.")
        return names.index(category) if category in names else 0

    def _label_block(
        self, xyz: Array, rows: Int32, features: Features, photos: Sequence[Photo], category: int, source: str
    ) -> Array:
        kind, values = self._kind, features.of(rows, xyz)
        if kind == "object":
            xyz = upright((xyz - np.median(xyz, axis=0)).astype(np.float32))
            if set(NORMAL) == set(self._trained):
                values = upright(values)
        elif kind == "scan" and (not xyz.any() or np.abs(np.median(xyz, axis=0)).max() > _SENSOR_REACH):
            _log.warning(
                "%s: %d points lie far from any sensor at the origin; one is put in their middle.",
                source,
                len(xyz),
            )
            kind = "room"
        capture = to_capture(xyz, values, kind=kind, photos=tuple(photos), source=Path(source))
        frame = computed_frame(source, replace(capture, category=category), self.config.stage_settings)
        predictor = Predictor(self._model, self.config, _OneFrame(frame), self._runtime)
        (labelled,) = predictor.label([source])
        predicted = np.broadcast_to(labelled.predicted, len(xyz))
        return frame.load(INGEST).in_file_order(predicted, IGNORED)
