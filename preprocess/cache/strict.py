"""Zarr arrays in which a lost file is an error. Left to itself, zarr reads one as zeros."""

import math
import os
from pathlib import Path
from typing import Any

import google_crc32c
import zarr
from zarr.storage import LocalStore

_INDEX_ROW_BYTES, _CHECKSUM_BYTES = 16, 4


class _StrictStore(LocalStore):
    async def get(self, key: str, *arguments: Any, **options: Any) -> Any:
        return _present(key, await super().get(key, *arguments, **options))

    def get_sync(self, key: str, **options: Any) -> Any:  # later releases of zarr may read this way
        return _present(key, super().get_sync(key, **options))  # type: ignore[misc, unused-ignore]


def _present(key: str, content: Any) -> Any:
    if not content:
        raise FileNotFoundError(f"{key} is absent or empty")
    return content


def open_array(folder: Path) -> Any:
    return zarr.open_array(_StrictStore(folder, read_only=True), mode="r", zarr_format=3)


def check_indices(folder: Path) -> None:
    """Each file ends with an index of its chunks, so this finds one that is cut short without decoding it."""
    array = open_array(folder)
    file_rows = (array.shards or array.chunks)[0]
    for number in range(math.ceil(array.shape[0] / file_rows) if array.size else 0):
        with (folder / (f"c.{number}" + ".0" * (array.ndim - 1))).open("rb") as file:
            file.seek(-(file_rows // array.chunks[0] * _INDEX_ROW_BYTES + _CHECKSUM_BYTES), os.SEEK_END)
            index = file.read()
        if google_crc32c.value(index[:-_CHECKSUM_BYTES]) != int.from_bytes(
            index[-_CHECKSUM_BYTES:], "little"
        ):
            raise ValueError("a checksum does not match")
