"""A LAS or LAZ file's copy with new labels and fields. All else is copied, and offsets follow what moves."""

import struct
from collections.abc import Callable
from io import SEEK_END
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

import numpy as np

from preprocess.arrays import Array
from preprocess.errors import InputError
from preprocess.formats import las_layout
from preprocess.formats.las_dimensions import Dimension, Dimensions
from preprocess.formats.las_label import PointChange, point_change
from preprocess.formats.las_layout import EXTRA_BYTES, VLR, Layout, Record, point_blocks, read_layout
from preprocess.formats.point_file import BLOCK, Added

_COPIED_AT_ONCE = 2**24  # bytes
_INDEX_FIELDS, _INDEX_START = slice(16, 32), 24  # in LASzip's record: the EVLRs that `lasindex -append` adds
_ITEMS_START, _WAVE_PACKET = 34, 9  # its list of what a point holds, and a type there
_ROOT_PAGE_START = 40  # in COPC's info record
_COPC_ENTRY = np.dtype([("key", "<i4", 4), ("start", "<u8"), ("size", "<i4"), ("points", "<i4")])
_LAYERED_WAVEFORMS = (9, 10)  # point formats
_CHILD_PAGE = -1  # as an entry's points


def save_las(
    layout: Layout, dimensions: Dimensions, former: Dimension, labels: Array, added: Added, draft: Path
) -> None:
    if read_layout(layout.path) != layout:
        raise InputError(f"{layout.path} changed after it was read. Label it again.")
    change = point_change(layout, dimensions, former, labels, added)
    laszip = _laszip_settings(layout, change.growth)
    edits: dict[tuple[int, int], bytes | None] = {(layout.points.start, layout.points.stop): None}
    if layout.laszip and laszip:
        edits[_span(layout.laszip)] = layout.laszip.holding(laszip)
    for record, descriptors in change.descriptors.items():
        if record:
            edits[_span(record)] = record.holding(descriptors)
        else:
            head = VLR.pack(b"", *EXTRA_BYTES, len(descriptors), b"Extra Bytes Record")
            edits[layout.vlrs_stop, layout.vlrs_stop] = head + descriptors
    size, shifts = layout.path.stat().st_size, {0: 0}

    def moved(position: int) -> int:
        return position + shifts[max(stop for stop in shifts if stop <= position)]

    with layout.path.open("rb") as source, draft.open("w+b") as file:
        for start, stop in sorted(edits):
            _copy(source, file, start)
            if (content := edits[start, stop]) is None:
                _write_points(file, layout, laszip, change)
            else:
                file.write(content)
            shifts[stop] = file.seek(0, SEEK_END) - source.seek(stop)
        _copy(source, file, size)
        _put(file, las_layout.POINTS_START, "<I", moved(layout.points.start))
        _put(file, las_layout.VLR_COUNT, "<I", layout.vlr_count + (None in change.descriptors))
        _put(file, las_layout.POINT_SIZE, "<H", layout.point_size + change.growth)
        for pointer in _pointers(layout):
            source.seek(pointer)
            if (target := int.from_bytes(source.read(8), "little")) <= size:
                _put(file, moved(pointer), "<Q", moved(target))
        if laszip and layout.of_kind(las_layout.COPC_HIERARCHY):
            _mend_hierarchy(file, layout, laszip, moved)
    if laszip and layout.point_format in _LAYERED_WAVEFORMS:
        _check_read_back(layout, change, draft)


def _laszip_settings(layout: Layout, growth: int) -> bytes | None:
    """The file's own, unless the points change size or were compressed in a way that lazrs only reads."""
    import lazrs
    from laspy import PointFormat

    if not layout.laszip:
        return None
    former = layout.laszip.payload
    if layout.chunks and not growth:
        return former
    extra_bytes = layout.point_size + growth - PointFormat(layout.point_format).size
    varies = bool(layout.chunks) and lazrs.LazVlr(former).uses_variable_size_chunks()
    settings = bytearray(
        lazrs.LazVlr.new_for_compression(layout.point_format, extra_bytes, varies).record_data()
    )
    settings[_INDEX_FIELDS] = former[_INDEX_FIELDS]
    # lazrs marks the wave packets of formats 4 and 5 as of version 2, which LASzip refuses.
    items = np.frombuffer(settings, ("<u2", 3), offset=_ITEMS_START)  # type, size and version
    items[items[:, 0] == _WAVE_PACKET, 2] = 1
    return bytes(settings)


def _write_points(file: BinaryIO, layout: Layout, laszip: bytes | None, change: PointChange) -> None:
    import lazrs

    if laszip is None:
        for rows, records in point_blocks(layout):
            file.write(change.applied(records, rows).data)
        return
    settings = lazrs.LazVlr(laszip)
    is_one_chunk = layout.count <= settings.chunk_size() and not settings.uses_variable_size_chunks()
    compressor = (lazrs.LasZipCompressor if is_one_chunk else lazrs.ParLasZipCompressor)(file, settings)
    if settings.uses_variable_size_chunks():
        # COPC's chunks are the nodes of its octree.
        batches = _batches([points for points, _ in layout.chunks if points])
        for batch, (rows, records) in zip(batches, point_blocks(layout, [*map(sum, batches)]), strict=True):
            chunks = np.split(change.applied(records, rows), np.cumsum(batch)[:-1])
            compressor.compress_chunks([chunk.ravel() for chunk in chunks])
    else:
        for rows, records in point_blocks(layout):
            compressor.compress_many(change.applied(records, rows).ravel())
    compressor.done()


def _check_read_back(layout: Layout, change: PointChange, draft: Path) -> None:
    """lazrs 0.8 garbles the wave packets of points whose scanner channel changes."""
    for (rows, before), (_, after) in zip(
        point_blocks(layout), point_blocks(read_layout(draft)), strict=True
    ):
        if not np.array_equal(change.applied(before, rows), after):
            raise InputError(
                f"{layout.path} has waveforms of several scanner channels, which lazrs cannot compress "
                "without loss. Decompress it to .las, and label that."
            )


def _batches(chunks: list[int]) -> list[list[int]]:
    """Runs of chunks with about a block of points each."""
    batches: dict[int, list[int]] = {}
    for points, stop in zip(chunks, accumulate(chunks), strict=True):
        batches.setdefault(stop // BLOCK, []).append(points)
    return list(batches.values())


def _pointers(layout: Layout) -> list[int]:
    """Where the input holds a 64-bit place in the file."""
    inner = [(record, _ROOT_PAGE_START) for record in layout.of_kind(las_layout.COPC_INFO)]
    inner += [(layout.laszip, _INDEX_START)] if layout.laszip else []
    return layout.pointers + [
        record.payload_start + at for record, at in inner if at + 8 <= len(record.payload)
    ]


def _mend_hierarchy(file: BinaryIO, layout: Layout, laszip: bytes, moved: Callable[[int], int]) -> None:
    """COPC's entries hold the place and size of each chunk, and of each further page of entries."""
    import lazrs

    file.seek(start := moved(layout.points.start))
    former = _spans(layout.points.start, layout.chunks)
    now = _spans(start, lazrs.read_chunk_table(file, lazrs.LazVlr(laszip)))
    chunk_at = {place: span for (place, _), span in zip(former, now, strict=False)}
    for record in layout.of_kind(las_layout.COPC_HIERARCHY):
        entries = np.frombuffer(
            record.payload, _COPC_ENTRY, len(record.payload) // _COPC_ENTRY.itemsize
        ).copy()
        for entry in entries:
            if entry["points"] == _CHILD_PAGE:
                entry["start"] = moved(int(entry["start"]))
            elif entry["points"] and int(entry["start"]) in chunk_at:
                entry["start"], entry["size"] = chunk_at[int(entry["start"])]
        file.seek(moved(record.payload_start))
        file.write(entries.tobytes())


def _spans(start: int, chunks: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The place and size of each chunk with points. The table's own place comes before the first."""
    places = accumulate((size for _, size in chunks), initial=start + 8)
    return [(place, size) for place, (points, size) in zip(places, chunks, strict=False) if points]


def _span(record: Record) -> tuple[int, int]:
    return record.start, record.payload_start + len(record.payload)


def _copy(source: BinaryIO, file: BinaryIO, stop: int) -> None:
    while part := source.read(min(stop - source.tell(), _COPIED_AT_ONCE)):
        file.write(part)


def _put(file: BinaryIO, position: int, form: str, value: int) -> None:
    file.seek(position)
    file.write(struct.pack(form, value))
