"""Which shards hold a set of frames, and under which keys."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from preprocess.cache.keys import key_of
from preprocess.datasets.base import RawFrame
from preprocess.settings import Settings
from preprocess.stages.catalogue import STAGES

StageSettings = Mapping[str, Settings]  # by stage; a stage without settings is absent


@dataclass(frozen=True)
class Shard:
    name: str
    frames: list[RawFrame]
    keys: dict[str, str]  # by stage

    def path(self, cache_root: Path, stage: str) -> Path:
        return cache_root / stage / f"{self.name}-{self.keys[stage]}.zarr"


def plan_shards(
    frames: Iterable[RawFrame], frames_per_shard: int, reader: object, settings: StageSettings
) -> list[Shard]:
    """`reader` is a JSON value for whatever, besides the files, decides what ingest reads from them."""
    ordered = sorted({frame.id: frame for frame in frames}.values(), key=lambda raw: (raw.group, raw.number))
    described = {name: describe(settings, name) for name in STAGES}
    shards = []
    for (group, block), members in groupby(ordered, lambda raw: (raw.group, raw.number // frames_per_shard)):
        shard = Shard(f"{group}-{block * frames_per_shard:06}", list(members), {})
        for name, stage in STAGES.items():
            sources = (
                [shard.keys[source.name] for source in stage.reads] if stage.reads else [reader, shard.frames]
            )
            shard.keys[name] = key_of(name, stage.version, described[name], sources)
        shards.append(shard)
    return shards


def describe(settings: StageSettings, stage: str) -> dict[str, Any]:
    return settings[stage].model_dump(mode="json") if stage in settings else {}
