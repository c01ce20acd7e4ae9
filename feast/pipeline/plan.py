"""Everything that one config asks for, by key. Jobs read a plan and nothing else."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from feast.config.load import read_run_config, validate
from feast.config.schema import Config
from feast.config.training import EXECUTION_SETTINGS
from feast.pipeline.image_encoder import EncoderSource, locate_encoder
from preprocess.cache.inventory import read_raw
from preprocess.cache.keys import content_digest, key_of, source_digest
from preprocess.datasets.base import Dataset, DatasetSettings, RawFrame, Survey
from preprocess.errors import InputError
from preprocess.intake.comparison import check_voxels
from preprocess.intake.fingerprint import Fingerprint
from preprocess.stages.build import ShardTask, shard_tasks
from preprocess.stages.catalogue import STAGES, with_sources
from preprocess.stages.shards import Shard, plan_shards, stage_paths
from preprocess.stages.store import FrameStore

_PACKAGE = Path(__file__).parents[1]
_MODEL_SOURCE = (
    "models/*.py",
    "data/*.py",
    "config/model.py",
    "training/losses.py",
    "training/muon.py",
    "training/norms.py",
    "training/optimiser.py",
    "training/schedule.py",
    "training/update.py",
)
_PCM_SOURCE = ("models/pcm/*.py", "config/pcm.py")


@dataclass(frozen=True)
class Plan:
    config: Config
    splits: dict[str, list[str]]  # frame IDs
    official: bool
    missing: list[str]
    shards: list[Shard]
    encoder: EncoderSource | None
    run_key: str
    notes: Sequence[str] = ()  # on the data, for the user
    fingerprint: Fingerprint | None = None  # of a folder's training clouds
    copies: Path | None = None  # set by a training job, on its node

    @cached_property
    def dataset(self) -> Dataset:
        return self.config.source

    @property
    def run_folder(self) -> Path:
        return self.config.results.root / f"{self.config.preset}-{self.run_key}"

    @cached_property
    def leaked(self) -> list[str]:
        """The held-out frames that are trained on too. A scene counts under any ID, if its files do."""
        frames = {frame.id: frame for shard in self.shards for frame in shard.frames}
        is_scene = self.dataset.task == "scenes"
        contents = {one: tuple(frame.digests.values()) if is_scene else one for one, frame in frames.items()}
        trained = {contents[one] for one in self.splits["train"]}
        return [
            one for one in (*self.splits["val"], *self.splits.get("test", ())) if contents[one] in trained
        ]

    @property
    def warnings(self) -> list[str]:
        if not self.leaked:
            return list(self.notes)
        leak = f"{len(self.leaked):,} of the held-out frames are in train too, such as {self.leaked[0]}"
        return [*self.notes, f"{leak}, which flatters the scores."]

    def stage_key(self, stage: str) -> str:
        return _stage_key(self.shards, stage)

    def stage_paths(self, stage: str) -> list[Path]:
        return stage_paths(self.shards, self.config.cache.root, stage)

    def tasks(self, stage: str) -> list[ShardTask]:
        return shard_tasks(stage, self.shards, self.dataset, self.config.stage_settings)

    def built_stages(self, frame_id: str) -> list[str]:
        """The stages that can be decoded for a frame."""
        shard = self.store().shard_of(frame_id)
        present = {name for name in STAGES if shard.path(self.config.cache.root, name).exists()}
        built = [
            name for name in STAGES if present >= {name, *(source.name for source in STAGES[name].reads)}
        ]
        if not built:
            raise InputError(f"frame {frame_id} is not cached yet. Run `snakemake --cores all preprocess`.")
        return built

    def store(self) -> FrameStore:
        return FrameStore(self.config.cache.root, self.shards, self.copies)

    def to_json(self) -> str:
        shards = [vars(shard) for shard in self.shards]
        encoder = self.encoder and asdict(self.encoder)
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        config = self.config.model_dump(mode="json")
        fingerprint = self.fingerprint and self.fingerprint.model_dump()
        fields |= {"config": config, "shards": shards, "encoder": encoder, "fingerprint": fingerprint}
        return json.dumps(fields, default=str)

    @classmethod
    def from_json(cls, text: str) -> "Plan":
        fields: dict[str, Any] = json.loads(text)
        fields["config"] = Config.model_validate(fields["config"])
        if fingerprint := fields.get("fingerprint"):
            fields["fingerprint"] = Fingerprint.model_validate(fingerprint)
        fields["shards"] = [
            Shard(**shard | {"frames": [RawFrame(*frame) for frame in shard["frames"]]})
            for shard in fields["shards"]
        ]
        if encoder := fields["encoder"]:
            fields["encoder"] = EncoderSource(
                **encoder | {"weights": encoder["weights"] and Path(encoder["weights"])}
            )
        return cls(**fields)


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
        if (asked := (self._data_of(config), splits, config.uses_camera)) not in self._surveys:
            self._surveys[asked] = config.source.survey(splits, needs_images=config.uses_camera)
        return self._surveys[asked]

    @staticmethod
    def _data_of(config: Config) -> str:
        return config.model_dump_json(include={"dataset", "cache"})


def make_plan(config: Config, surveys: Surveys | None = None) -> Plan:
    surveys = surveys or Surveys()
    config = surveys.completed(config)
    if start := config.train.init_from:
        _check_start(start, config)
    encoder = locate_encoder(config)
    data = _plan_data(config, surveys.survey(config, ("train", "val")))
    if data["fingerprint"]:
        check_voxels(data["fingerprint"], config.voxelize.size, config.dataset.options, config.dataset.root)
    source = _MODEL_SOURCE if config.model.name == "feast" else _MODEL_SOURCE + _PCM_SOURCE
    run_key = key_of(
        config.preset,
        config.model.model_dump(exclude={"image_encoder"}),
        encoder and encoder.key,
        config.loss.model_dump(),
        config.augment.model_dump(),
        config.augment.paste and config.range_images.model_dump(),  # pasted objects are thinned by it
        config.train.model_dump(exclude={*EXECUTION_SETTINGS, "init_from"}),
        start and content_digest(read_raw(start / "model.safetensors")),
        config.ops.precision,
        config.evaluate.model_dump(exclude={"tta"}),  # they change the scores, and so the epoch that is kept
        data["splits"],
        [_stage_key(data["shards"], stage) for stage in needed_stages(config)],
        source_digest(path for pattern in source for path in _PACKAGE.glob(pattern)),
    )
    return Plan(config, encoder=encoder, run_key=run_key, **data)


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


def needed_stages(config: Config) -> list[str]:
    return [stage.name for stage in with_sources(STAGES[name] for name in config.model_stages)]


def _check_start(start: Path, config: Config) -> None:
    if start.name == "latest" and start.is_symlink():
        raise InputError(f"train.init_from: {start} moves to each new run. Name {start.resolve()} instead.")
    before = read_run_config(start).model
    for key in ("name", "size", "widths"):
        if (theirs := getattr(before, key, None)) != getattr(config.model, key, None):
            raise InputError(
                f"train.init_from: {start} has model.{key}: {theirs}, and its weights fit no other. "
                f"Remove model.{key} from the config."
            )


def _plan_data(config: Config, survey: Survey) -> dict[str, Any]:
    ids = {split: [frame.id for frame in members] for split, members in survey.splits.items()}
    frames = (frame for members in survey.splits.values() for frame in members)
    views = dict.fromkeys(ids.get("train", ()), config.views)
    shards = plan_shards(
        frames, config.cache.frames_per_shard, config.source.identity, config.stage_settings, views
    )
    found = {name: getattr(survey, name) for name in ("official", "missing", "fingerprint")}
    return found | {"splits": ids, "shards": shards, "notes": list(survey.notes)}


def _stage_key(shards: list[Shard], stage: str) -> str:
    return key_of([shard.key(stage, view) for shard in shards for view in shard.views_of(stage)])
