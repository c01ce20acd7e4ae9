"""Frames by ID, from a set of shards."""

from collections.abc import Iterable
from pathlib import Path

from preprocess.cache.entry import Entry
from preprocess.cache.reader import ShardReader
from preprocess.datasets.base import Capture
from preprocess.errors import InputError
from preprocess.stages.base import Frame
from preprocess.stages.shards import Shard


class FrameStore:
    def __init__(self, cache_root: Path, shards: Iterable[Shard]) -> None:
        self._cache_root = cache_root
        self._shards = {frame.id: shard for shard in shards for frame in shard.frames}
        self._readers: dict[tuple[str, str], ShardReader] = {}

    def frame(self, frame_id: str, capture: Capture | None = None) -> Frame:
        if frame_id not in self._shards:
            ids = list(self._shards)
            raise InputError(
                f"the configured splits have no frame {frame_id}; IDs run from {ids[0]} to {ids[-1]}."
            )
        return Frame(frame_id, lambda stage: self._entry(frame_id, stage), capture)

    def _entry(self, frame_id: str, stage: str) -> Entry:
        shard = self._shards[frame_id]
        if (shard.name, stage) not in self._readers:
            path = shard.path(self._cache_root, stage)
            if not path.exists():
                raise InputError(f"{path} is not built yet. Run `snakemake --cores all {stage}`.")
            self._readers[shard.name, stage] = ShardReader(path)
        return self._readers[shard.name, stage].entry(frame_id)
