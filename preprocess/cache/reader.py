"""Read frames from a shard. No file stays open, so a reader can be forked, pickled or shared by threads."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from preprocess.arrays import Array
from preprocess.errors import BadShardError, InputError

FORMAT_VERSION = 2  # in format 1, each array is a single file
_CHUNKS_AHEAD = 32


class ShardReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        with _naming_damage(path, path / "zarr.json"):
            self.attributes: dict[str, Any] = json.loads((path / "zarr.json").read_bytes())["attributes"]
            version = self.attributes["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has cache format {version}, from a later release. Upgrade feast-mamba.")
        self._places = {frame_id: place for place, frame_id in enumerate(self.attributes["frames"])}
        self._arrays: dict[str, Any] = {}

    @classmethod
    def fault_of(cls, path: Path, arrays: Iterable[str]) -> str | None:
        """What is wrong with a shard's metadata or chunk indices. Chunks are checked as they are read."""
        from preprocess.cache.strict import check_indices

        try:
            cls(path)
            for name in arrays:
                with _naming_damage(path, path / name):
                    check_indices(path / name)
        except InputError as error:
            return str(error)
        return None

    def entry(self, frame_id: str) -> "StoredEntry":
        return StoredEntry(self, self._places[frame_id])

    def read(self, name: str, place: int, start: int, stop: int | None) -> Array:
        from preprocess.cache.strict import open_array  # planning has no need of zarr

        try:
            with _naming_damage(self.path, self.path / name):
                if (array := self._arrays.get(name)) is None:
                    array = self._arrays[name] = open_array(self.path / name)
                offsets = array.attrs["offsets"]
                rows = range(offsets[place], offsets[place + 1])[start:stop]
                return self._rows(name, rows.start, rows.stop)
        except BadShardError:
            self._arrays.clear()  # the shard may be rebuilt in a later format
            raise

    def _rows(self, name: str, start: int, stop: int) -> Array:
        return self._arrays[name][start:stop]


class SequentialReader(ShardReader):
    """For frames in their order. It reads ahead, since each call of zarr costs as much as several chunks."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._ahead: dict[str, tuple[int, Array]] = {}  # by array, the first row's number and the rows

    def _rows(self, name: str, start: int, stop: int) -> Array:
        first, rows = self._ahead.get(name, (0, None))
        if rows is None or start < first or stop > first + len(rows):
            extra = _CHUNKS_AHEAD * self._arrays[name].chunks[0]
            first, rows = self._ahead[name] = start, super()._rows(name, start, stop + extra)
        return rows[start - first : stop - first].copy()


@dataclass(frozen=True)
class StoredEntry:
    shard: ShardReader
    place: int

    @property
    def facts(self) -> Mapping[str, Any]:
        return self.shard.attributes["facts"][self.place]

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        return self.shard.read(name, self.place, start, stop)


@contextmanager
def _naming_damage(shard: Path, part: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except (OSError, ValueError, TypeError, LookupError) as error:
        raise BadShardError(f"{part} is missing or damaged ({error})", shard) from error
