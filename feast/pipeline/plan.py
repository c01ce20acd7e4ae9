"""Everything that one config asks for, by key. Jobs read a plan and nothing else."""

import json
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from feast.config.runs import checkpoint_path, finished_weights, read_run_config
from feast.config.schema import Config
from feast.config.validation import validate
from feast.data.cache import Cache
from feast.pipeline.keys import run_keys, stage_key
from preprocess.cache.code import code_digest, own_files, working_folder_code
from preprocess.datasets.base import DatasetSettings, RawFrame, Survey
from preprocess.datasets.folder.findings import FEATURE_OFFER
from preprocess.errors import InputError
from preprocess.extensions import is_reference, use_code_in
from preprocess.files import point_link, write_files
from preprocess.intake.comparison import check_voxels
from preprocess.intake.fingerprint import Fingerprint
from preprocess.stages.build import ShardTask
from preprocess.stages.shards import Shard, plan_shards


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(Cache):
    weights_key: str
    run_key: str
    code: dict[str, str]  # the user's modules as they were when the keys were made, decoded as Latin-1

    @property
    def run_folder(self) -> Path:
        return self.config.results.root / f"{self.config.preset}-{self.run_key}"

    @property
    def warnings(self) -> list[str]:
        if not self.leaked:
            return list(self.notes)
        leak = f"{len(self.leaked):,} of the held-out frames are in train too, such as {self.leaked[0]}"
        return [*self.notes, f"{leak}, which flatters the scores."]

    def stage_key(self, stage: str) -> str:
        return stage_key(self.shards, stage)

    def stage_paths(self, stage: str) -> list[Path]:
        root = self.config.cache.root
        return [shard.path(root, stage, view) for shard in self.shards for view in shard.views_of(stage)]

    def tasks(self, stage: str) -> list[ShardTask]:
        configured = self.config.all_stages[stage]
        views = ((shard, view) for shard in self.shards for view in shard.views_of(stage))
        return [ShardTask(shard, view, self.dataset, configured) for shard, view in views]

    def point_links(self) -> None:
        """results/latest or results/pretrained, and the run's name if it has one."""
        for name in filter(None, (self.config.link_name, self.config.name)):
            point_link(self.config.results.root / name, self.run_folder)

    def to_json(self) -> str:
        values = {field.name: getattr(self, field.name) for field in fields(self)} | {
            "config": self.config.model_dump(mode="json"),
            "shards": list(map(vars, self.shards)),
            "fingerprint": self.fingerprint and self.fingerprint.model_dump(),
        }
        return json.dumps(values, default=str)

    @classmethod
    def read(cls, path: Path) -> "Plan":
        """A frozen plan. The user may have edited their code while the job waited, so it brings its own."""
        values: dict[str, Any] = json.loads(path.read_bytes())
        if code := {name: text.encode("latin-1") for name, text in values["code"].items()}:
            write_files(folder := path.resolve().with_suffix(".code"), code)
            use_code_in(folder)
        values["config"] = Config.model_validate(values["config"])
        values["fingerprint"] = values["fingerprint"] and Fingerprint.model_validate(values["fingerprint"])
        values["shards"] = [
            Shard(**shard | {"frames": [RawFrame(*frame) for frame in shard["frames"]]})
            for shard in values["shards"]
        ]
        return cls(**values)


class Surveys:
    """Looks at each dataset once, however many plans share it."""

    def __init__(self) -> None:
        self._completed: dict[str, DatasetSettings] = {}
        self._surveys: dict[tuple[str, tuple[str, ...], bool], Survey] = {}

    def completed(self, config: Config) -> Config:
        if (data := self._data_of(config)) not in self._completed:
            self._completed[data] = config.source.completed(config.dataset, config.cache.root)
        return validate(dict(config) | {"dataset": self._completed[data]})

    def survey(self, config: Config, splits: tuple[str, ...]) -> Survey:
        if (asked := (self._data_of(config), splits, config.inputs.camera)) not in self._surveys:
            self._surveys[asked] = config.source.survey(splits, needs_images=config.inputs.camera)
        return self._surveys[asked]

    @staticmethod
    def _data_of(config: Config) -> str:
        return config.model_dump_json(include={"dataset", "cache"})


def make_plan(config: Config, surveys: Surveys | None = None) -> Plan:
    surveys = surveys or Surveys()
    config = surveys.completed(config)
    _check_start(config)
    if (service := config.tracking.service) and not find_spec(service):
        raise InputError(f"tracking.service is {service}. Run `pip install 'feast-mamba[{service}]'`.")
    link = config.results.root / (config.name or config.link_name)
    if link.exists() and not link.is_symlink():
        raise InputError(f"{link} is in the way of a link to the run. Move it, or change `name`.")
    encoder = config.encoder
    survey = surveys.survey(config, ("train", "val"))
    if config.pretrains:  # the held-out frames are neither learnt from nor scored
        survey = replace(survey, splits={"train": survey.splits["train"], "val": []})
    data = _plan_data(config, survey)
    if data["fingerprint"]:
        check_voxels(data["fingerprint"], config.voxelize.size, config.dataset.options, config.dataset.root)
    weights_key, run_key = run_keys(Cache(config=config, **data), encoder.key if encoder else None)
    code = {name: text.decode("latin-1") for name, text in working_folder_code(config.own_code).items()}
    return Plan(config=config, weights_key=weights_key, run_key=run_key, code=code, **data)


def plan_submission(plan: Plan) -> Plan:
    """The same run on the test split, which must be whole."""
    dataset = plan.config.dataset
    if not plan.dataset.has_submission:
        raise InputError(f"{dataset.name} has no test server. The run's metrics.json holds its test scores.")
    lenient = plan.config.model_copy(update={"dataset": dataset.model_copy(update={"partial": True})})
    test = replace(plan, **_plan_data(lenient, Surveys().survey(lenient, ("test",))))
    if not test.official:
        fault = (
            f"{dataset.root} lacks {', '.join(test.missing)}" if test.missing else "this is not that split"
        )
        raise InputError(
            f"a submission needs every scan of the official test split, and {fault}. "
            "Download the rest, and leave dataset.splits.test unset."
        )
    return test


def _check_start(config: Config) -> None:
    key = "init_from" if config.train.init_from else "resume_from"
    if not (start := getattr(config.train, key)):
        return
    if start.is_symlink() and start.name in ("latest", config.name):
        raise InputError(f"train.{key}: {start} moves to each new run. Name {start.resolve()} instead.")
    before, fixed = read_run_config(start, config.own_code), ["model.name", "model.size", "model.widths"]
    if config.train.init_from:
        finished_weights(start)
    elif not checkpoint_path(start, "last").exists():
        raise InputError(
            f"train.resume_from: {start} has no checkpoint. For its weights, use train.init_from."
        )
    else:
        fixed += ["train.optimiser", "train.batch_size", "train.accumulate"]
    for section, name in (dotted.split(".") for dotted in fixed):
        theirs, ours = (getattr(getattr(one, section), name, None) for one in (before, config))
        if theirs != ours:
            raise InputError(
                f"train.{key}: {start} has {section}.{name}: {theirs}, and its weights fit no other. "
                f"Set {section}.{name} to that."
            )


def _origins(config: Config) -> dict[str, object]:
    """What decides a stage's output besides its settings: the reader, the encoder, and the user's code."""
    origins: dict[str, object] = {
        "ingest": config.source.identity,
        "image_features": config.encoding.source.key,
    }
    if is_reference(name := config.dataset.name):
        own = config.dataset.model_dump(mode="json", exclude=set(DatasetSettings.model_fields))
        origins["ingest"] = [origins["ingest"], own, code_digest(own_files([name]))]
    for one, settings in zip(config.own_stages, config.stages, strict=True):
        origins[one.stage.name] = code_digest(own_files([settings.name]))
    return origins


def _plan_data(config: Config, survey: Survey) -> dict[str, Any]:
    ids = {split: [frame.id for frame in members] for split, members in survey.splits.items()}
    frames = (frame for members in survey.splits.values() for frame in members)
    views = dict.fromkeys(ids.get("train", ()), config.views)
    shards = plan_shards(frames, config.cache.frames_per_shard, config.all_stages, _origins(config), views)
    found = {name: getattr(survey, name) for name in ("official", "missing", "fingerprint")}
    is_explained = "dataset.features" in config.auto.reasons  # by the plan of folder-auto
    notes = [note for note in survey.notes if not (is_explained and note.endswith(FEATURE_OFFER))]
    return found | {"splits": ids, "shards": shards, "notes": notes}
