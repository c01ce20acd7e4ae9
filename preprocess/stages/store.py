"""Frames by ID, from a set of shards."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from preprocess.cache.entry import Entry
from preprocess.cache.local_copy import CopyingReader
from preprocess.cache.reader import ShardReader
from preprocess.capture import Capture
from preprocess.errors import BadShardError, InputError
from preprocess.stages.base import Frame
from preprocess.stages.shards import Shard


class Frames(Protocol):
    def frame(self, frame_id: str) -> Frame: ...


class FrameStore:
    def __init__(self, cache_root: Path, shards: Iterable[Shard], copies: Path | None = None) -> None:
        self._cache_root, self._copies = cache_root, copies
        self._shards = {frame.id: shard for shard in shards for frame in shard.frames}
        self._readers: dict[Path, ShardReader] = {}

    def frame(self, frame_id: str, capture: Capture | None = None, view: int = 0) -> Frame:
        shard = self.shard_of(frame_id)
        return Frame(frame_id, lambda stage: self._entry(shard, frame_id, stage, view), capture, view)

    def shard_of(self, frame_id: str) -> Shard:
        if frame_id not in self._shards:
            ids = list(self._shards)
            raise InputError(
                f"the configured splits have no frame {frame_id}; IDs run from {ids[0]} to {ids[-1]}."
            )
        return self._shards[frame_id]

    def _entry(self, shard: Shard, frame_id: str, stage: str, view: int) -> Entry:
        path = shard.path(self._cache_root, stage, view)
        if path not in self._readers:
            if not path.exists():
                raise BadShardError(f"{stage} is not built for frame {frame_id}", path)
            self._readers[path] = CopyingReader(path, self._copies) if self._copies else ShardReader(path)
        return self._readers[path].entry(frame_id)
