"""Where the parts of a LAS or LAZ file lie. laspy normalises what it parses, so it cannot tell."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from preprocess.arrays import UInt8
from preprocess.formats.point_file import BLOCK, check_count, damaged

# Records, by user and number
LASZIP, EXTRA_BYTES = (b"laszip encoded", 22204), (b"LASF_Spec", 4)
COPC_INFO, COPC_HIERARCHY = (b"copc", 1), (b"copc", 1000)
WKT, GEO_KEYS, GEO_DOUBLES = ((b"LASF_Projection", number) for number in (2112, 34735, 34736))
_READ = (LASZIP, EXTRA_BYTES, COPC_INFO, COPC_HIERARCHY, WKT, GEO_KEYS, GEO_DOUBLES)
VLR, _EVLR = struct.Struct("<2s16sHH32s"), struct.Struct("<2s16sHQ32s")

# Places in the header
POINTS_START, VLR_COUNT, POINT_SIZE = 96, 100, 105
_WAVEFORMS_START, _EVLRS_START = 227, 235
_HEADER = struct.Struct("<4s2xH17xB68xHIIBHI20x3d3d6d")
_SINCE_1_4 = struct.Struct("<QIQ")
_WKT_BIT, _COMPRESSED_BITS = 0x10, 0xC0
_UNCHUNKED = b"\1\0"  # how the LASzip record of the oldest files starts
_MOST_PADDING = 1024  # bytes that a file without points may have in their place


@dataclass(frozen=True)
class Record:
    """A VLR or an EVLR."""

    kind: tuple[bytes, int]
    start: int
    head: bytes
    payload: bytes

    @property
    def payload_start(self) -> int:
        return self.start + len(self.head)

    def holding(self, payload: bytes) -> bytes:
        """The whole record, with another payload."""
        form = VLR if len(self.head) == VLR.size else _EVLR
        *before, _, description = form.unpack(self.head)
        return form.pack(*before, len(payload), description) + payload


@dataclass(frozen=True)
class Layout:
    path: Path
    point_format: int
    point_size: int
    count: int
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    corners: tuple[list[float], list[float]]  # the lowest and highest x, y and z, as the header has them
    prefers_wkt: bool
    records: list[Record]  # only the kinds that we read
    vlr_count: int
    vlrs_stop: int
    points: range  # of bytes, with a LAZ file's chunk table
    pointers: list[int]  # where the header holds a 64-bit place in the file
    laszip: Record | None
    chunks: list[tuple[int, int]]  # points and bytes of each; none in the oldest LAZ files

    def of_kind(self, kind: tuple[bytes, int]) -> list[Record]:
        return [record for record in self.records if record.kind == kind]


def read_layout(path: Path) -> Layout:
    size = path.stat().st_size
    with _opened(path) as file:
        signature, encoding, minor, header_size, start, vlr_count, form, point_size, count, *frame = (
            _HEADER.unpack(file.read(_HEADER.size))
        )
        if signature != b"LASF" or not _HEADER.size <= header_size <= start <= size:
            raise damaged(path, "LAS")
        places = ((3, _WAVEFORMS_START), (4, _EVLRS_START))
        pointers = [place for since, place in places if minor >= since and header_size >= place + 8]
        records, vlrs_stop = _records(file, VLR, vlr_count, header_size, start)
        limit = size
        if _EVLRS_START in pointers:
            file.seek(_EVLRS_START)
            evlrs_start, evlr_count, long_count = _SINCE_1_4.unpack(file.read(_SINCE_1_4.size))
            records += _records(file, _EVLR, evlr_count, evlrs_start, size)[0]
            count, limit = long_count or count, evlrs_start if evlr_count else size
        check_count(count, path)
        chunks: list[tuple[int, int]] = []
        laszip, stop = None, start + count * point_size
        if form & _COMPRESSED_BITS and count:
            laszip = {record.kind: record for record in records}[LASZIP]
            chunks, stop = _chunks(file, laszip.payload, count, point_size, range(start, limit))
    # A writer that was killed leaves its points under a count of zero.
    if stop > limit or (not count and limit - start > _MOST_PADDING):
        raise damaged(path, "LAS")
    return Layout(
        path,
        form & ~_COMPRESSED_BITS,
        point_size,
        count,
        tuple(frame[:3]),
        tuple(frame[3:6]),
        (frame[7::2], frame[6::2]),
        bool(encoding & _WKT_BIT),
        records,
        vlr_count,
        vlrs_stop,
        range(start, stop),
        pointers,
        laszip,
        chunks,
    )


def point_blocks(layout: Layout, counts: list[int] | None = None) -> Iterator[tuple[slice, UInt8]]:
    """The file's rows and their records [n, point_size], so many at a time."""
    import lazrs

    with _opened(layout.path) as file:
        file.seek(layout.points.start)
        if layout.laszip:
            # The parallel one makes room for a whole chunk, however few points the file has.
            kind = lazrs.ParLasZipDecompressor if len(layout.chunks) > 1 else lazrs.LasZipDecompressor
            decompressor = kind(file, layout.laszip.payload)
        done = 0
        for count in counts or [min(BLOCK, layout.count - row) for row in range(0, layout.count, BLOCK)]:
            block = bytearray(count * layout.point_size)
            if layout.laszip:
                decompressor.decompress_many(block)
            elif file.readinto(block) < len(block):
                raise damaged(layout.path, "LAS")
            yield slice(done, done + count), np.frombuffer(block, np.uint8).reshape(count, -1)
            done += count


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader]:
    from lazrs import LazrsError

    try:
        with path.open("rb") as file:
            yield file
    except (LazrsError, struct.error, ValueError, KeyError):
        raise damaged(path, "LAS") from None


def _records(
    file: io.BufferedReader, form: struct.Struct, count: int, start: int, limit: int
) -> tuple[list[Record], int]:
    """Those that we read, and where the last of all ends."""
    records = []
    for _ in range(count):
        file.seek(min(start, limit))
        head = file.read(form.size)
        _, user, number, length, _ = form.unpack(head)
        if start + form.size + length > limit:
            raise ValueError("a record overruns its place")
        if (kind := (user.partition(b"\0")[0], number)) in _READ:
            records.append(Record(kind, start, head, file.read(length)))
        start += form.size + length
    return records, start


def _chunks(
    file: io.BufferedReader, laszip: bytes, count: int, point_size: int, room: range
) -> tuple[list[tuple[int, int]], int]:
    """The chunk table, and where it ends."""
    import lazrs

    settings = lazrs.LazVlr(laszip)
    if settings.item_size() != point_size:
        raise ValueError("the compressed points have another size")
    if laszip.startswith(_UNCHUNKED):
        return [], room.stop
    if _chunk_count(file, room.start) > len(room):
        raise ValueError("lazrs would abort the process for want of memory")
    file.seek(room.start)
    chunks = lazrs.read_chunk_table(file, settings)
    table_start = room.start + 8 + sum(size for _, size in chunks)
    spare = sum(points for points, _ in chunks) - count
    most_spare = 0 if settings.uses_variable_size_chunks() else settings.chunk_size()
    if table_start > room.stop or not 0 <= spare <= most_spare:
        raise ValueError("the chunks do not hold the points")
    # The table's length is stored nowhere, but encoding it again gives the same bytes.
    lazrs.write_chunk_table(table := io.BytesIO(), chunks, settings)
    return chunks, min(table_start + table.tell(), room.stop)


def _chunk_count(file: io.BufferedReader, start: int) -> int:
    """The points start with the table's place. A writer that could not seek puts it at the file's end."""
    file.seek(start)
    if (table := int.from_bytes(file.read(8), "little", signed=True)) <= start:
        file.seek(-8, io.SEEK_END)
        table = int.from_bytes(file.read(8), "little")
    if not start < table < file.seek(0, io.SEEK_END):
        raise ValueError("there is no chunk table")
    file.seek(table + 4)
    return int.from_bytes(file.read(4), "little")
