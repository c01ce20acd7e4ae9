"""Write a shard: a Zarr group whose arrays hold their frames end to end."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec, TransposeCodec

from preprocess.arrays import Array
from preprocess.cache.entry import ArraySpec, NewEntry
from preprocess.cache.reader import FORMAT_VERSION
from preprocess.files import whole_folder

_LEVELS = {"lz4": 9, "zstd": 1}
# A frame's first and last chunk are read in part, so chunks stay well below a frame's size.
_CHUNK_BYTES, _FEWEST_CHUNK_ROWS = 1 << 19, 1 << 14
# Before compression. zarr holds a whole file in memory as it writes, but clusters limit the number of files.
_FILE_BYTES = 80 << 20


def write_shard(
    path: Path,
    specs: Mapping[str, ArraySpec],
    entries: Iterable[tuple[str, NewEntry]],
    provenance: Mapping[str, Any],
    *,
    replace: bool = False,
) -> None:
    """Memory holds one frame and one file of each array, however many frames there are."""
    frames, facts = [], []
    with whole_folder(path, replace=replace) as draft:
        (begun := draft / ".begun").touch()
        writers: dict[str, _ArrayWriter] = {}
        for frame_id, entry in entries:
            frames.append(frame_id)
            facts.append(entry.facts)
            for name, spec in specs.items():
                if name not in writers:
                    writers[name] = _ArrayWriter(draft / name, spec, like=entry.arrays[name])
                writers[name].append(entry.arrays[name])
        for writer in writers.values():
            writer.finish()
        attributes = {"format_version": FORMAT_VERSION, **provenance, "frames": frames, "facts": facts}
        zarr.create_group(draft, attributes=attributes)
        # A writer that finishes first clears this draft away, and zarr then starts it again in mid-shard.
        if not begun.exists():
            shutil.rmtree(draft)
        begun.unlink()


class _ArrayWriter:
    """Hands zarr a whole file's rows at a time, since it would rewrite the file for each append."""

    def __init__(self, folder: Path, spec: ArraySpec, like: Array) -> None:
        columns = [max(side, 1) for side in like.shape[1:]]  # Zarr has no chunks without columns
        row_bytes = like.itemsize * int(np.prod(columns))
        chunk_rows = max(_FEWEST_CHUNK_ROWS, _CHUNK_BYTES // row_bytes)
        file_rows = chunk_rows * max(_FILE_BYTES // (chunk_rows * row_bytes), 1)
        blosc = BloscCodec(cname=spec.codec, clevel=_LEVELS[spec.codec], shuffle="shuffle", blocksize=1 << 20)
        self.array = zarr.create_array(
            folder,
            shape=(0, *like.shape[1:]),
            dtype=like.dtype,
            chunks=(chunk_rows, *columns),
            shards=(file_rows, *columns),
            filters=TransposeCodec(order=range(like.ndim)[::-1]),  # columns compress better than rows
            compressors=[blosc, Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=spec.dimensions,
            attributes={"description": spec.description},
            config={"write_empty_chunks": True},  # so that a missing chunk can only be damage
        )
        self.name, self.offsets, self.filled = folder.name, [0], 0
        self.pending = np.empty((file_rows, *like.shape[1:]), like.dtype, order="F")

    def append(self, rows: Array) -> None:
        if rows.shape[1:] != self.pending.shape[1:] or rows.dtype != self.pending.dtype:
            raise ValueError(f"{self.name}: {rows.dtype} {rows.shape} differs from the earlier frames")
        self.offsets.append(self.offsets[-1] + len(rows))
        while len(rows):
            count = min(len(rows), len(self.pending) - self.filled)
            self.pending[self.filled : self.filled + count] = rows[:count]
            self.filled, rows = self.filled + count, rows[count:]
            if self.filled == len(self.pending):
                self.array.append(self.pending)
                self.filled = 0

    def finish(self) -> None:
        self.array.append(self.pending[: self.filled])
        self.array.attrs["offsets"] = self.offsets
