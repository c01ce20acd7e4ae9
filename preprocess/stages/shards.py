"""Which shards hold a set of frames, and under which keys."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from preprocess.cache.keys import key_of
from preprocess.datasets.base import RawFrame
from preprocess.stages.catalogue import Stages


@dataclass(frozen=True)
class Shard:
    name: str
    frames: list[RawFrame]
    keys: dict[str, str]  # by stage, for view 0
    views: dict[str, int]  # by stage

    def views_of(self, stage: str) -> range:
        return range(self.views[stage])

    def key(self, stage: str, view: int = 0) -> str:
        return key_of(self.keys[stage], view) if view and self.views[stage] > 1 else self.keys[stage]

    def path(self, cache_root: Path, stage: str, view: int = 0) -> Path:
        return cache_root / stage / f"{self.name}-{self.key(stage, view)}.zarr"


def plan_shards(
    frames: Iterable[RawFrame],
    frames_per_shard: int,
    stages: Stages,
    origins: Mapping[str, object],
    views: Mapping[str, int],
) -> list[Shard]:
    """`origins` holds, by stage, a JSON value for what else decides its output: a reader, or a user's code.

    `views` counts the views of the frames that need more than one.
    """
    ordered = sorted({frame.id: frame for frame in frames}.values(), key=lambda raw: (raw.group, raw.number))
    described = {name: one.described() for name, one in stages.items()}
    shards = []
    for (group, block), members in groupby(ordered, lambda raw: (raw.group, raw.number // frames_per_shard)):
        shard = Shard(f"{group}-{block * frames_per_shard:06}", list(members), {}, {})
        most_views = max(views.get(raw.id, 1) for raw in shard.frames)
        for name, one in stages.items():
            origin = [origins[name]] if name in origins else []
            sources: list[object] = [shard.keys[source.name] for source in one.stage.reads] or [shard.frames]
            shard.keys[name] = key_of(name, one.stage.version, described[name], [*origin, *sources])
            shard.views[name] = most_views if one.stage.per_view else 1
        shards.append(shard)
    return shards
