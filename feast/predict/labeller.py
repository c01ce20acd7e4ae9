"""A finished run, applied to arrays and point files."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from feast.config.fingerprint import read_fingerprint
from feast.config.runs import code_of, finished_weights, kept_encoder, read_run_config
from feast.config.training import OpsSettings
from feast.evaluation.predictor import AS_IT_IS, Labelled, Matrices, Predictor, fill_with_commonest
from feast.evaluation.verdict import Verdict
from feast.models.weights import load_model
from feast.predict.margins import Margin, SurveyTile
from feast.predict.placing import Block, drawn_together, passes, placed_blocks
from feast.predict.request import read_as_in_training
from feast.runtime.runtime import start_runtime
from preprocess.arrays import Array, Float32, Int32
from preprocess.capture import COLOUR, NORMAL, Photo
from preprocess.errors import InputError
from preprocess.formats.columns import canonical_names
from preprocess.formats.point_file import PointFile
from preprocess.intake.cloud import MetricCloud, array_file, kept_ids, metric_cloud
from preprocess.intake.conversion import Conversion, conversion_for, to_capture
from preprocess.intake.features import by_feature
from preprocess.intake.fingerprint import Profile, profile_of
from preprocess.intake.options import Options, Unit, Up
from preprocess.intake.values import groups_of, title_of
from preprocess.progress import progress
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST
from preprocess.stages.memory import OneFrame, computed_frame

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelling:
    """In the cloud's point order. Where no network gave the label, confidence and probabilities are 0."""

    labels: Array  # [N] uint16 ids of the run's dataset
    confidence: Float32  # [N] the probability of that label
    probabilities: Float32 | None  # [N, classes] on request, in the order of `Labeller.class_names`


class Labeller:
    def __init__(
        self,
        run: str | os.PathLike[str],
        *,
        device: str = "auto",
        threads: int | None = None,
        trust_code: bool = False,
        weights: Path | None = None,
    ) -> None:
        """`run` is a folder under results/, or a file from `export`. Nothing outside it is read.

        `trust_code` lets it import a user's own model. `weights` names a checkpoint to use instead.
        """
        self.run = folder = Path(run)
        weights = weights or finished_weights(folder)
        self.code = code_of(folder, trust_code)
        config = read_run_config(folder, trust_code)
        ops = OpsSettings.model_validate({"device": device, "precision": "float32"})
        if config.image_features.role == "input":
            own = config.image_features.model_copy(update={"encoder": str(kept_encoder(folder))})
            config = config.model_copy(update={"image_features": own})
        self.config = config.model_copy(
            update={"ops": ops, "train": config.train.model_copy(update={"loader_workers": 0})}
        )
        with self.code.in_force():
            self.dataset = self.config.source
            self.fingerprint = read_fingerprint(folder, config)
            self._features = list(self.fingerprint.features)
            self._runtime = start_runtime(self.config, threads or len(os.sched_getaffinity(0)))
            self._model = load_model(weights, trust_code=config.own_code).to(self._runtime.device)

    @property
    def class_names(self) -> dict[int, str]:
        return {ids[0]: name for name, ids in self.dataset.class_map.ids.items()}

    def label(self, points: Array, fields: Mapping[str, Array] | None = None, **options: Any) -> Array:
        """One id of the run's dataset for each point, in order. The arguments are those of `predict`."""
        return self.predict(points, fields, **options).labels

    def predict(
        self,
        points: Array,
        fields: Mapping[str, Array] | None = None,
        *,
        probabilities: bool = False,
        photos: Sequence[Photo] = (),
        category: str | None = None,
        scales: Mapping[str, float] | None = None,
        unit: Unit | None = None,
        up: Up | None = None,
        sensor: tuple[float, float, float] | None = None,
        force: bool = False,
        source: str = "the cloud",
    ) -> Labelling:
        """Each point's label and confidence, and on request the `probabilities` of all classes.

        `points` is [N, 3], or [N, 3 + F] with the run's features. `fields` holds [N] arrays by name, such as
        `intensity` or `red`. `source` names the cloud in messages. The rest are the command's options.
        """
        options = Options(unit, up, sensor, scales or {}, force=force)
        file = self._as_file(np.asarray(points), {} if fields is None else fields, source)
        return self.predict_file(file, options, photos, category, probabilities=probabilities)

    def label_file(
        self, file: PointFile, options: Options, photos: Sequence[Photo] = (), category: str | None = None
    ) -> Array:
        return self.predict_file(file, options, photos, category).labels

    def predict_file(
        self,
        file: PointFile,
        options: Options,
        photos: Sequence[Photo] = (),
        category: str | None = None,
        *,
        probabilities: bool = False,
        margins: Sequence[Margin] = (),
    ) -> Labelling:
        """A run on patches also reads `margins`, which come from the `rim` of each tile beside this one."""
        with self.code.in_force():
            number = self.category_number(category)
            return self._predict(file, self.completed(options), photos, number, probabilities, margins)

    def rim(self, file: PointFile, options: Options) -> list[Margin]:
        """What a tile can lend to its neighbours."""
        options = self.completed(options)
        cloud = metric_cloud(file, options, self.config.dataset.set_aside)
        if not len(cloud.rows):
            return []
        with self.code.in_force():
            _, conversion = self._conversion(cloud, options)
            return SurveyTile(cloud, conversion, self._features, self.config.cells).rim()

    def label_frame(
        self, frame: Frame, matrices: Matrices = AS_IT_IS, *, probabilities: bool = False
    ) -> Labelled:
        """A frame as the run's own reader gives it."""
        with self.code.in_force():
            predictor = Predictor(self._model, self.config, OneFrame(frame), self._runtime, self.fingerprint)
            (labelled,) = predictor.label([frame.id], matrices=matrices, probabilities=probabilities)
        return labelled

    def completed(self, options: Options) -> Options:
        """A cloud is read as the run's own were, unless the user says otherwise."""
        for name, value, choices in (("unit", options.unit, Unit), ("up", options.up, Up)):
            if value and value not in get_args(choices):
                raise InputError(f"{name} is {value!r}. Choose from {', '.join(get_args(choices))}.")
        if options.sensor is not None and (
            np.shape(options.sensor) != (3,) or not np.isfinite(options.sensor).all()
        ):
            raise InputError(f"sensor is {options.sensor!r}. Give its x, y and z.")
        scales = by_feature(options.scales, self._features)
        options = read_as_in_training(options, own := self.config.dataset)
        up = options.up or ("y" if self.fingerprint.kind == "object" else None)
        return replace(options, up=up, scales={**own.scales, **scales})

    def category_number(self, category: str | None) -> int:
        names = list(self.dataset.categories)
        if names and category not in names:
            raise InputError(f"this run labels parts, so it needs --category: one of {', '.join(names)}.")
        return names.index(category) if category in names else 0

    def _as_file(self, points: Array, fields: Mapping[str, Array], source: str) -> PointFile:
        names = self._features
        if points.ndim != 2 or points.shape[1] not in (3, 3 + len(names)):
            wider = f", or [N, {3 + len(names)}] for {', '.join(['x', 'y', 'z', *names])}" if names else ""
            raise InputError(f"{source} has shape {points.shape}. Give [N, 3]{wider}.")
        if not isinstance(fields, Mapping):
            raise InputError("Give the fields by name, as {'intensity': values}.")
        named = dict(zip(names, points[:, 3:].T, strict=False))
        for name, values in zip(canonical_names(list(fields), Path(source)), fields.values(), strict=True):
            if (shape := np.shape(values)) == (len(points),):
                named[name] = np.asarray(values)
            elif name in names or (shape == (len(points), 3) and len(names) >= 3):
                raise InputError(
                    f"{source}: {name} has shape {shape}. Give each field as {len(points)} values, and "
                    "colour as `red`, `green` and `blue`."
                )
        return array_file(points[:, :3], named, source)

    def _predict(
        self,
        file: PointFile,
        options: Options,
        photos: Sequence[Photo],
        category: int,
        probabilities: bool,
        margins: Sequence[Margin],
    ) -> Labelling:
        cloud = metric_cloud(file, options, self.config.dataset.set_aside)
        if lost := len(cloud.xyz) - len(cloud.rows) - int(cloud.aside.sum()):
            if lost == len(cloud.xyz):
                raise InputError(f"{file.path} has no finite point. Check its coordinate columns.")
            _log.warning("%s: %d points are NaN or infinite.", file.path, lost)
        verdict = Verdict.blank(len(cloud.xyz), len(self.class_names) if probabilities else 0)
        if len(cloud.rows):
            profile, conversion = self._conversion(cloud, options)
            self._report(file.path, conversion, photos)
            with progress(str(file.path), len(cloud.rows), "points") as bar:
                for block in self._blocks(cloud, profile, conversion, photos, margins):
                    verdict.put_block(
                        block.rows, block.own, *self._label_block(block, category, probabilities)
                    )
                    bar.update(int(block.own.sum()))
        if not self.dataset.allows_no_label or self.dataset.task != "scenes":
            fill_with_commonest(verdict.classes)
        ids = self.dataset.class_map.to_ids(verdict.classes)
        if cloud.aside.any():
            ids[cloud.aside] = kept_ids(file, cloud.aside)
        return Labelling(ids, verdict.confidence, verdict.probabilities)

    def _report(self, source: Path, conversion: Conversion, photos: Sequence[Photo]) -> None:
        if self.config.inputs.camera and not photos:
            _log.warning("%s has no camera image: it is labelled from its points alone.", source)
        if filled := [title_of(group) for group in groups_of(conversion.absent) if group != NORMAL]:
            _log.warning(
                "%s has no %s, or only a constant: it is labelled without.", source, ", ".join(filled)
            )
        for name, scale in conversion.scales.items():
            if scale.factor != 1 and name not in COLOUR and not self.fingerprint.features[name].relative:
                _log.warning("%s: %s is multiplied by %.4g.", source, name, scale.factor)
        if conversion.estimated:
            _log.warning("%s: its points put the sensor at %.1f, %.1f, %.1f m.", source, *conversion.sensor)

    def _conversion(self, cloud: MetricCloud, options: Options) -> tuple[Profile, Conversion]:
        profile = profile_of(cloud, self._features, self.fingerprint.kind)
        return profile, conversion_for(profile, self.fingerprint, options, cloud.path)

    def _blocks(
        self,
        cloud: MetricCloud,
        profile: Profile,
        conversion: Conversion,
        photos: Sequence[Photo],
        margins: Sequence[Margin],
    ) -> Iterator[Block]:
        voxel = self.config.voxelize.size
        cloud = cloud if conversion.kind == "object" else drawn_together(cloud, profile, voxel)
        if self.config.patches.voxels and conversion.kind == "room":
            yield from SurveyTile(cloud, conversion, self._features, self.config.cells).blocks(margins)
            return
        for rows, own, placed in placed_blocks(cloud, profile, conversion, self.fingerprint, voxel):
            capture = to_capture(cloud, rows, placed, self._features, photos)
            yield Block(rows, own, capture, passes(placed, self.fingerprint, self.config.augment))

    def _label_block(self, block: Block, category: int, probabilities: bool) -> tuple[Int32, Verdict]:
        """The order in which the network had the block's points, and its verdict on them."""
        capture = replace(block.capture, category=category)
        frame = computed_frame(str(capture.source), capture, self.config.all_stages)
        labelled = self.label_frame(frame, block.matrices, probabilities=probabilities)
        return frame.load(INGEST).file_rows, labelled.verdict
