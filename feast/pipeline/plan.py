"""Everything that one config asks for, by key. Jobs read a plan and nothing else."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from feast.config.schema import Config
from feast.config.training import EXECUTION_SETTINGS
from feast.pipeline.image_encoder import EncoderSource, locate_encoder
from preprocess.cache.keys import key_of, source_digest
from preprocess.datasets.base import Dataset, RawFrame
from preprocess.datasets.catalogue import open_dataset
from preprocess.stages.catalogue import STAGES, with_sources
from preprocess.stages.shards import Shard, plan_shards
from preprocess.stages.store import FrameStore

_PACKAGE = Path(__file__).parents[1]
_MODEL_SOURCE = ("models/*.py", "data/*.py", "config/model.py", "training/losses.py", "training/optimiser.py")


@dataclass(frozen=True)
class Plan:
    config: Config
    splits: dict[str, list[str]]  # frame IDs
    official: bool
    missing: list[str]
    shards: list[Shard]
    encoder: EncoderSource | None
    run_key: str

    @cached_property
    def dataset(self) -> Dataset:
        return open_dataset(self.config.dataset, self.config.cache.root)

    @property
    def run_folder(self) -> Path:
        return self.config.results.root / f"{self.config.preset}-{self.run_key}"

    def stage_key(self, stage: str) -> str:
        return _stage_key(self.shards, stage)

    def store(self) -> FrameStore:
        return FrameStore(self.config.cache.root, self.shards)

    def to_json(self) -> str:
        shards = [vars(shard) for shard in self.shards]
        encoder = self.encoder and asdict(self.encoder)
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        config = self.config.model_dump(mode="json")
        return json.dumps(fields | {"config": config, "shards": shards, "encoder": encoder}, default=str)

    @classmethod
    def from_json(cls, text: str) -> "Plan":
        fields: dict[str, Any] = json.loads(text)
        fields["config"] = Config.model_validate(fields["config"])
        fields["shards"] = [
            Shard(**shard | {"frames": [RawFrame(*frame) for frame in shard["frames"]]})
            for shard in fields["shards"]
        ]
        if encoder := fields["encoder"]:
            fields["encoder"] = EncoderSource(
                **encoder | {"weights": encoder["weights"] and Path(encoder["weights"])}
            )
        return cls(**fields)


def make_plan(config: Config) -> Plan:
    encoder = locate_encoder(config)
    dataset = open_dataset(config.dataset, config.cache.root)
    survey = dataset.survey(("train", "val"), needs_images=config.model.camera)
    frames = (frame for members in survey.splits.values() for frame in members)
    shards = plan_shards(frames, config.cache.frames_per_shard, dataset.identity, config.stage_settings)
    splits = {split: [frame.id for frame in members] for split, members in survey.splits.items()}
    run_key = key_of(
        config.model.model_dump(exclude={"image_encoder"}),
        encoder and encoder.key,
        config.loss.model_dump(),
        config.augment.model_dump(),
        config.train.model_dump(exclude=EXECUTION_SETTINGS),
        splits,
        [_stage_key(shards, stage) for stage in needed_stages(config)],
        source_digest(path for pattern in _MODEL_SOURCE for path in _PACKAGE.glob(pattern)),
    )
    return Plan(config, splits, survey.official, survey.missing, shards, encoder, run_key)


def needed_stages(config: Config) -> list[str]:
    wanted = {
        "neighbors": True,
        "range_images": config.model.range_image,
        "correspondences": config.model.camera,
        "serialize": bool(config.scanned_cached_orders),
    }
    return [stage.name for stage in with_sources(STAGES[name] for name in wanted if wanted[name])]


def _stage_key(shards: list[Shard], stage: str) -> str:
    return key_of([shard.keys[stage] for shard in shards])
