"""Read frames from a shard. No file stays open, so a reader can be forked, pickled or shared by threads.

zarr reads the same bytes, but more slowly (benchmarks/loader.py), and takes a missing chunk for zeros.
"""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import blosc

from preprocess.arrays import Array
from preprocess.errors import BadShardError, InputError

FORMAT_VERSION = 2  # in format 1, each array is a single file
_CHECKSUM_BYTES = 4
_INDEX_ROW = np.dtype(("<u8", 2))  # a file ends with the offset and length of each of its chunks
_SHORT_ROW = 4

blosc.use_threads = False  # its shared thread pool takes a global lock and does not survive a fork


class ShardReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        with _naming_damage(path, path / "zarr.json"):
            self.attributes: dict[str, Any] = json.loads((path / "zarr.json").read_bytes())["attributes"]
            version = self.attributes["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has cache format {version}, from a later release. Upgrade feast-mamba.")
        self._places = {frame_id: place for place, frame_id in enumerate(self.attributes["frames"])}
        self._arrays: dict[str, _ArrayReader] = {}

    @classmethod
    def fault_of(cls, path: Path, arrays: Iterable[str]) -> str | None:
        """What is wrong with a shard's metadata or chunk indices. Chunks are checked as they are read."""
        try:
            cls(path)
            for name in arrays:
                with _naming_damage(path, path / name):
                    _ArrayReader(path / name)
        except InputError as error:
            return str(error)
        return None

    def entry(self, frame_id: str) -> "StoredEntry":
        return StoredEntry(self, self._places[frame_id])

    def read(self, name: str, place: int, start: int, stop: int | None) -> Array:
        try:
            with _naming_damage(self.path, self.path / name):
                if (array := self._arrays.get(name)) is None:
                    array = self._arrays[name] = _ArrayReader(self.path / name)
                rows = range(array.offsets[place], array.offsets[place + 1])[start:stop]
                return array.read(rows.start, rows.stop)
        except BadShardError:
            self._arrays.clear()  # the shard may be rebuilt in a later format
            raise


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
        length, *self.row_shape = metadata["shape"]
        self.chunk_rows = metadata["codecs"][0]["configuration"]["chunk_shape"][0]
        file_rows = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
        self.chunks: list[tuple[Path, int, int]] = []  # file, offset and length
        for number in range(math.ceil(length / file_rows) if all(self.row_shape) else 0):
            path = folder / (f"c.{number}" + ".0" * len(self.row_shape))
            with path.open("rb") as file:
                file.seek(
                    -(file_rows // self.chunk_rows * _INDEX_ROW.itemsize + _CHECKSUM_BYTES), os.SEEK_END
                )
                index = np.frombuffer(_verified(file.read()), _INDEX_ROW)
            self.chunks += [(path, offset, size) for offset, size in index.tolist()]

    def read(self, start: int, stop: int) -> Array:
        rows = np.empty((stop - start, *self.row_shape), self.dtype)
        if not rows.size:
            return rows
        chunk = np.empty((self.chunk_rows, *self.row_shape), self.dtype, order="F")
        first, last = start // self.chunk_rows, (stop - 1) // self.chunk_rows
        for number, stored in enumerate(self._stored(first, last), first):
            blosc.decompress(_verified(stored), chunk.T.reshape(-1).view(np.uint8))
            top = number * self.chunk_rows
            low, high = max(start, top), min(stop, top + self.chunk_rows)
            _copy_rows(chunk[low - top : high - top], rows[low - start : high - start])
        return rows

    def _stored(self, first: int, last: int) -> Iterator[bytes]:
        """With one request a file, for network file systems."""
        for path, group in groupby(self.chunks[first : last + 1], key=itemgetter(0)):
            spans = [(offset, offset + length) for _, offset, length in group]
            with path.open("rb") as file:
                base = file.seek(min(spans)[0])
                stored = file.read(max(spans)[1] - base)
            yield from (stored[low - base : high - base] for low, high in spans)


def _verified(stored: bytes) -> bytes:
    content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
    if not content or google_crc32c.value(content) != int.from_bytes(checksum, "little"):
        raise ValueError("a checksum does not match")
    return content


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
