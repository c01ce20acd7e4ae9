"""Read frames from a shard. No file stays open, so a reader can be forked, pickled or shared by threads."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from preprocess.arrays import Array
from preprocess.cache import chunks
from preprocess.errors import BadShardError, InputError

_SHORT_ROW = 4


class ShardReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        with _naming_damage(path, path / "zarr.json"):
            self.attributes: dict[str, Any] = json.loads((path / "zarr.json").read_bytes())["attributes"]
            version = self.attributes["format_version"]
        if version > chunks.FORMAT_VERSION:
            raise InputError(f"{path} has cache format {version}, from a later release. Upgrade feast-mamba.")
        self._places = {frame_id: place for place, frame_id in enumerate(self.attributes["frames"])}
        self._arrays: dict[str, _ArrayReader] = {}

    @classmethod
    def fault_of(cls, path: Path, arrays: Iterable[str]) -> str | None:
        """What is wrong with a shard's metadata or chunk indices. Chunks are checked as they are read."""
        try:
            reader = cls(path)
            for name in arrays:
                reader.read(name, 0, 0, 0)
        except InputError as error:
            return str(error)
        return None

    def entry(self, frame_id: str) -> "StoredEntry":
        return StoredEntry(self, self._places[frame_id])

    def read(self, name: str, place: int, start: int, stop: int | None) -> Array:
        with _naming_damage(self.path, self.path / name):
            if name not in self._arrays:
                self._arrays[name] = _ArrayReader(self.path / name)
            array = self._arrays[name]
            rows = range(array.offsets[place], array.offsets[place + 1])[start:stop]
            return array.read(rows.start, rows.stop)


@dataclass(frozen=True)
class StoredEntry:
    shard: ShardReader
    place: int

    @property
    def facts(self) -> Mapping[str, Any]:
        return self.shard.attributes["facts"][self.place]

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        return self.shard.read(name, self.place, start, stop)


class _ArrayReader:
    def __init__(self, folder: Path) -> None:
        metadata = json.loads((folder / "zarr.json").read_bytes())
        self.offsets: list[int] = metadata["attributes"]["offsets"]
        self.dtype = np.dtype(metadata["data_type"])
        self.rows = metadata["codecs"][0]["configuration"]["chunk_shape"][0]
        self.row_shape = metadata["shape"][1:]
        self.path = folder / chunks.data_file_name(len(metadata["shape"]))
        count = metadata["chunk_grid"]["configuration"]["chunk_shape"][0] // self.rows
        with self.path.open("rb") as file:
            file.seek(-(2 * count * chunks.INDEX_DTYPE.itemsize + chunks.CHECKSUM_BYTES), os.SEEK_END)
            self.index = np.frombuffer(chunks.verified(file.read()), chunks.INDEX_DTYPE).reshape(count, 2)

    def read(self, start: int, stop: int) -> Array:
        rows = np.empty((stop - start, *self.row_shape), self.dtype)
        if not rows.size:
            return rows
        chunk = np.empty((self.rows, *self.row_shape), self.dtype, order="F")
        first, last = start // self.rows, (stop - 1) // self.rows
        places = self.index[first : last + 1].tolist()
        with self.path.open("rb") as file:
            base = file.seek(places[0][0])
            stored = file.read(sum(places[-1]) - base)  # one request, for network file systems
        for number, (offset, length) in enumerate(places, first):
            chunks.decode_chunk(stored[offset - base : offset - base + length], chunk.T)
            top = number * self.rows
            low, high = max(start, top), min(stop, top + self.rows)
            _copy_rows(chunk[low - top : high - top], rows[low - start : high - start])
        return rows


def _copy_rows(source: Array, target: Array) -> None:
    """NumPy would run its inner loop along a row, which is slow for short ones."""
    if source.ndim == 2 and source.shape[1] <= _SHORT_ROW:
        for column in range(source.shape[1]):
            target[:, column] = source[:, column]
    else:
        target[...] = source


@contextmanager
def _naming_damage(shard: Path, part: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, IndexError, OverflowError) as error:
        if isinstance(error, PermissionError):
            raise
        raise BadShardError(f"{part} is missing or damaged ({error})", shard) from error
