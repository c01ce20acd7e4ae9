"""Write a shard: a Zarr group whose arrays hold their frames end to end."""

import json
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from preprocess.arrays import Array
from preprocess.cache import chunks
from preprocess.cache.entry import ArraySpec, NewEntry
from preprocess.files import whole_folder


def write_shard(
    path: Path,
    specs: Mapping[str, ArraySpec],
    entries: Iterable[tuple[str, NewEntry]],
    provenance: Mapping[str, Any],
    *,
    replace: bool = False,
) -> None:
    """Memory holds one frame and one chunk of each array, however many frames there are."""
    frames, facts = [], []
    with whole_folder(path, replace=replace) as draft, ExitStack() as files:
        writers: dict[str, _ArrayWriter] = {}
        for frame_id, entry in entries:
            frames.append(frame_id)
            facts.append(entry.facts)
            for name in specs:
                rows = entry.arrays[name]
                if name not in writers:
                    (draft / name).mkdir()
                    file = files.enter_context((draft / name / chunks.data_file_name(rows.ndim)).open("wb"))
                    writers[name] = _ArrayWriter(file, specs[name], rows)
                writers[name].append(rows)
        for name, writer in writers.items():
            (draft / name / "zarr.json").write_text(json.dumps(writer.finish()))
        attributes = {"format_version": chunks.FORMAT_VERSION, **provenance, "frames": frames, "facts": facts}
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        (draft / "zarr.json").write_text(json.dumps(group))


class _ArrayWriter:
    def __init__(self, file: BinaryIO, spec: ArraySpec, like: Array) -> None:
        self.file, self.spec = file, spec
        self.row_shape = like.shape[1:]
        chunk_row = [max(side, 1) for side in self.row_shape]  # Zarr has no chunks without columns
        self.rows = chunks.chunk_rows(like.itemsize * int(np.prod(chunk_row)))
        self.pending = np.zeros((self.rows, *chunk_row), like.dtype, order="F")
        self.filled = 0
        self.offsets = [0]
        self.index: list[tuple[int, int]] = []

    def append(self, rows: Array) -> None:
        if rows.shape[1:] != self.row_shape or rows.dtype != self.pending.dtype:
            raise ValueError(f"{self.file.name}: {rows.dtype} {rows.shape} differs from the earlier frames")
        self.offsets.append(self.offsets[-1] + len(rows))
        while rows.size:
            count = min(len(rows), self.rows - self.filled)
            self.pending[self.filled : self.filled + count] = rows[:count]
            self.filled += count
            rows = rows[count:]
            if self.filled == self.rows:
                self._write_chunk()

    def finish(self) -> dict[str, Any]:
        """End the file, and return the array's metadata."""
        while self.filled or len(self.index) * self.rows < max(self.offsets[-1], 1):
            self.pending[self.filled :] = 0
            self._write_chunk()
        self.file.write(chunks.with_checksum(np.array(self.index, chunks.INDEX_DTYPE).tobytes()))
        shape = (self.offsets[-1], *self.row_shape)
        chunk, spec = self.pending, self.spec
        return chunks.array_metadata(shape, chunk.dtype, chunk.shape, len(self.index), spec.codec) | {
            "dimension_names": spec.dimensions,
            "attributes": {"description": spec.description, "offsets": self.offsets},
        }

    def _write_chunk(self) -> None:
        stored = chunks.encode_chunk(self.pending.T, self.spec.codec)
        self.index.append((self.file.tell(), len(stored)))
        self.file.write(stored)
        self.filled = 0
