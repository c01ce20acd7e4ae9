"""The bytes of a sharded Zarr v3 array, for rows that stream in and out.

zarr itself holds a whole shard file in memory while it writes, and reads a missing chunk as zeros.
"""

from typing import Any

import google_crc32c
import numpy as np
from numcodecs import blosc

from preprocess.arrays import Array
from preprocess.cache.entry import Codec

FORMAT_VERSION = 1
CHECKSUM_BYTES = 4
INDEX_DTYPE = np.dtype("<u8")  # a shard file ends with the offset and length of each chunk
_LEVELS: dict[Codec, int] = {"lz4": 9, "zstd": 1}
_BLOCK_BYTES = 1 << 20

blosc.use_threads = False  # its shared thread pool takes a global lock and does not survive a fork


def chunk_rows(row_bytes: int) -> int:
    """A frame's first and last chunk are read in part, so chunks stay well below a frame's size."""
    return max(16384, 131072 // row_bytes)


def array_metadata(
    shape: tuple[int, ...], dtype: np.dtype, chunk: tuple[int, ...], chunks: int, codec: Codec
) -> dict[str, Any]:
    """zarr.json of an array held in one shard file. Chunks are stored column by column."""
    little_endian = {"name": "bytes", "configuration": {"endian": "little"}}
    compression = {
        "cname": codec,
        "clevel": _LEVELS[codec],
        "shuffle": "shuffle",
        "typesize": dtype.itemsize,
        "blocksize": _BLOCK_BYTES,
    }
    sharding = {
        "chunk_shape": list(chunk),
        "codecs": [
            {"name": "transpose", "configuration": {"order": list(range(len(shape)))[::-1]}},
            little_endian,
            {"name": "blosc", "configuration": compression},
            {"name": "crc32c"},
        ],
        "index_codecs": [little_endian, {"name": "crc32c"}],
        "index_location": "end",
    }
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "data_type": dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [chunk[0] * chunks, *chunk[1:]]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": dtype.type(0).item(),
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
    }


def data_file_name(dimensions: int) -> str:
    return "c" + ".0" * dimensions


def encode_chunk(columns: Array, codec: Codec) -> bytes:
    compressed = blosc.compress(
        columns.reshape(-1).view(np.uint8),
        codec.encode(),
        _LEVELS[codec],
        blosc.SHUFFLE,
        _BLOCK_BYTES,
        columns.itemsize,
    )
    return with_checksum(compressed)


def decode_chunk(stored: bytes, columns: Array) -> None:
    """A chunk names its own codec."""
    blosc.decompress(verified(stored), columns.reshape(-1).view(np.uint8))


def with_checksum(content: bytes) -> bytes:
    return content + google_crc32c.value(content).to_bytes(CHECKSUM_BYTES, "little")


def verified(stored: bytes) -> bytes:
    content = stored[:-CHECKSUM_BYTES]
    if not content or google_crc32c.value(content) != int.from_bytes(stored[-CHECKSUM_BYTES:], "little"):
        raise ValueError("a checksum does not match")
    return content
