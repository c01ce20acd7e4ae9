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
    keys: dict[str, str]  # by stage, for view 0
    views: int

    def views_of(self, stage: str) -> range:
        return range(self.views if STAGES[stage].per_view else 1)

    def key(self, stage: str, view: int = 0) -> str:
        return key_of(self.keys[stage], view) if view and STAGES[stage].per_view else self.keys[stage]

    def path(self, cache_root: Path, stage: str, view: int = 0) -> Path:
        return cache_root / stage / f"{self.name}-{self.key(stage, view)}.zarr"


def stage_paths(shards: Iterable[Shard], cache_root: Path, stage: str) -> list[Path]:
    return [shard.path(cache_root, stage, view) for shard in shards for view in shard.views_of(stage)]


def plan_shards(
    frames: Iterable[RawFrame],
    frames_per_shard: int,
    reader: object,
    settings: StageSettings,
    views: Mapping[str, int],
) -> list[Shard]:
    """`reader` is a JSON value for whatever, besides the files, decides what ingest reads from them.

    `views` counts the views of the frames that need more than one.
    """
    ordered = sorted({frame.id: frame for frame in frames}.values(), key=lambda raw: (raw.group, raw.number))
    described = {name: describe(settings, name) for name in STAGES}
    shards = []
    for (group, block), members in groupby(ordered, lambda raw: (raw.group, raw.number // frames_per_shard)):
        held = list(members)
        shard = Shard(
            f"{group}-{block * frames_per_shard:06}", held, {}, max(views.get(raw.id, 1) for raw in held)
        )
        for name, stage in STAGES.items():
            sources = (
                [shard.keys[source.name] for source in stage.reads] if stage.reads else [reader, shard.frames]
            )
            shard.keys[name] = key_of(name, stage.version, described[name], sources)
        shards.append(shard)
    return shards


def describe(settings: StageSettings, stage: str) -> dict[str, Any]:
    return settings[stage].model_dump(mode="json") if stage in settings else {}
