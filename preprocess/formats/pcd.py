"""The Point Cloud Library's PCD."""

import re
import struct
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import lzf
import numpy as np

from preprocess.arrays import Array
from preprocess.capture import COLOUR
from preprocess.formats.columns import SKIPPED, label_column
from preprocess.formats.confidence import note_lines, noted_columns
from preprocess.formats.coordinates import split_columns
from preprocess.formats.point_file import LABEL, Added, PointFile, Room, blocks, check_count, copy_of, damaged
from preprocess.formats.records import NEW_LABEL, column_splices, columns_of, holds, spliced
from preprocess.formats.text_numbers import as_declared, first_rows, read_numbers, with_decimal_mark
from preprocess.formats.text_rows import (
    LINE,
    Dialect,
    added_cells,
    appending,
    dropping,
    labelled_text,
    line_end,
    replacing,
    rewriting,
)

_TEXT, _BINARY, _COMPRESSED = "ascii", "binary", "binary_compressed"
_SIZES = struct.Struct("<II")  # of compressed data, and of what it holds
_PACKED_COLOUR = ("rgb", "rgba")
_KEYS, _COMMENT = (b"FIELDS", b"SIZE", b"TYPE", b"COUNT"), "#"
_NEW_LABEL, _ADDED = (LABEL.encode(), b"4", b"U", b"1"), (b"4", b"F", b"1")  # a word for each key


@dataclass(frozen=True)
class _Header:
    text: bytes
    names: list[str]
    dtype: np.dtype  # its fields are numbered, since names may repeat
    points: int
    encoding: str
    sensor: tuple[float, float, float] | None

    @property
    def types(self) -> list[np.dtype]:
        return [self.dtype[number] for number in range(len(self.names))]

    @property
    def cells(self) -> list[int]:
        """Where each field starts in a row of text, and where the last ends."""
        return list(accumulate((one.itemsize // one.base.itemsize for one in self.types), initial=0))

    @property
    def places(self) -> list[int]:
        """The same, in bytes of a record."""
        return list(accumulate((one.itemsize for one in self.types), initial=0))


def read_pcd(path: Path) -> PointFile:
    content = path.read_bytes()
    try:
        header = _parse_header(content)
        check_count(header.points, path)
        records, stop = _records(content, header, path)
    except (ValueError, KeyError, IndexError, TypeError, struct.error):
        raise damaged(path, "PCD") from None
    xyz, fields, stated = split_columns(_unpacked(records, header.names), path)
    column = label_column(
        ["" if one.shape else name for name, one in zip(header.names, header.types, strict=True)], path
    )
    ours = noted_columns(header.names, LINE.findall(header.text), _COMMENT)

    def save(labels: Array, added: Added, draft: Path) -> None:
        dropped = ours if added else {}
        fits = column is not None and holds(header.types[column], labels.max())
        values = labels.astype(header.types[column] if column is not None and fits else NEW_LABEL)
        with draft.open("wb") as file:
            file.write(_labelled_header(header, column, fits, dropped, list(added)))
            file.writelines(_labelled_data(content, header, records, column, dropped, values, added))
            file.write(memoryview(content)[stop:])

    stated, room = replace(stated, sensor=header.sensor), Room.among(header.names, ours)
    return PointFile(
        path, xyz, fields, path.name, save if header.points else copy_of(path), stated, room=room
    )


def _parse_header(content: bytes) -> _Header:
    last = re.search(rb"(?i)[\r\n][ \t]*DATA[ \t]+(?:ascii[ \t]*\r(?!\n)|\w+[ \t]*(?:\r?\n|\Z))", content)
    text = content[: last.end() if last else 0]
    lines = [line.split() for line in text.decode("utf-8-sig", errors="replace").splitlines()]
    entries = {words[0].upper(): words[1:] for words in lines if words}
    names = entries["FIELDS"]
    kinds = zip(
        entries["TYPE"], entries["SIZE"], entries.get("COUNT", ["1"] * len(names)), names, strict=True
    )
    dtype = np.dtype(
        [
            ("", f"<{'ifu'['IFU'.index(kind.upper())]}{int(size)}", () if count == "1" else int(count))
            for kind, size, count, _ in kinds
        ]
    )
    if "POINTS" in entries:
        points = int(entries["POINTS"][0])
    else:
        points = int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", "1")[0])
    encoding = entries["DATA"][0].lower()
    if points < 0 or not names or encoding not in (_TEXT, _BINARY, _COMPRESSED):
        raise ValueError("not a header")
    x, y, z = map(float, entries.get("VIEWPOINT", "000")[:3])
    is_stated = any((x, y, z)) and np.isfinite([x, y, z]).all()
    return _Header(text, names, dtype, points, encoding, (x, y, z) if is_stated else None)


def _records(content: bytes, header: _Header, path: Path) -> tuple[Array, int]:
    """The points, and where their data ends: PCL pads its files."""
    start, size = len(header.text), header.points * header.dtype.itemsize
    if header.encoding == _TEXT:
        return _text_records(content, header, path), len(content)
    if header.encoding == _BINARY or not size:
        return np.frombuffer(content, header.dtype, header.points, start), start + size
    packed_size, full_size = _SIZES.unpack_from(content, start)
    stop = start + _SIZES.size + packed_size
    if full_size != size or stop > len(content):
        raise ValueError("the sizes do not fit")
    data, records = (
        lzf.decompress(content[start + _SIZES.size : stop], size),
        np.empty(header.points, header.dtype),
    )
    # Compressed data holds one field after another.
    for number, dtype in enumerate(header.types):
        records[f"f{number}"] = np.frombuffer(
            data, dtype, header.points, header.places[number] * header.points
        )
    return records, stop


def _text_records(content: bytes, header: _Header, path: Path) -> Array:
    span, cells = range(len(header.text), len(content)), header.cells
    table = read_numbers(content, span, cells[-1], path)
    if len(table) != header.points:
        raise damaged(path, "PCD")
    records = np.empty(header.points, header.dtype)
    for number, (name, dtype) in enumerate(zip(header.names, header.types, strict=True)):
        values, field = table[:, cells[number] : cells[number + 1]], records[f"f{number}"]
        # PCL prints a packed colour as the integer with its bits, whichever type it declares.
        if name in _PACKED_COLOUR and dtype == np.float32 and (values == np.trunc(values)).all():
            is_printed_whole = all(row.split()[cells[number]].isdigit() for row in first_rows(content, span))
            field = field.view(np.uint32) if is_printed_whole else field
        field[:] = as_declared(values, field.dtype, name, path).reshape(field.shape)
    return records


def _unpacked(records: Array, names: list[str]) -> list[tuple[str, Array]]:
    kept = [number for number, name in enumerate(names) if name not in SKIPPED]
    columns: list[tuple[str, Array]] = []
    for name, values in columns_of(records[[f"f{number}" for number in kept]], [names[one] for one in kept]):
        if (
            name.lower() in _PACKED_COLOUR
            and values.itemsize == 4
            and not set(COLOUR) & {*dict(columns), *names}
        ):
            packed = values.view(np.uint32)
            columns += [(one, (packed >> 16 - 8 * n).astype(np.uint8)) for n, one in enumerate(COLOUR)]
        else:
            columns.append((name, values))
    return columns


def _labelled_header(
    header: _Header, column: int | None, fits: bool, dropped: Mapping[int, int], added: Sequence[str]
) -> bytes:
    """The labels' field is made or widened unless they fit. `dropped` has each field's comment line."""
    lines = LINE.findall(header.text)
    new = [*[_NEW_LABEL] * (column is None), *((name.encode(), *_ADDED) for name in added)]
    for number, line in enumerate(lines):
        if (key := b"".join(line.removeprefix(BOM_UTF8).split()[:1]).upper()) not in _KEYS:
            continue
        if key in (b"SIZE", b"TYPE") and column is not None and not fits:
            line = replacing(Dialect(), column + 1)(line, _NEW_LABEL[_KEYS.index(key)])
        if words := [field[_KEYS.index(key)] for field in new]:
            line = appending(Dialect(), len(header.names) + 1)(line, b" ".join(words))
        lines[number] = dropping(Dialect(), [one + 1 for one in dropped])(line)
    *above, last = (line for number, line in enumerate(lines) if number not in dropped.values())
    return b"".join([*above, *note_lines(added, _COMMENT, line_end(lines[0])), last])


def _labelled_data(
    content: bytes,
    header: _Header,
    records: Array,
    column: int | None,
    dropped: Collection[int],
    labels: Array,
    added: Added,
) -> Iterable[bytes]:
    if header.encoding == _TEXT:
        span, cells = range(len(header.text), len(content)), header.cells
        label = None if column is None else cells[column]
        rewrite = rewriting(Dialect(), cells[-1], label, [cells[one] for one in dropped])
        more = added_cells(added, with_decimal_mark(b"", content, span))
        return labelled_text(content, span, labels, more, rewrite)
    if header.encoding == _BINARY:
        rows = records.view(np.uint8).reshape(len(records), -1)
        splices = column_splices(header.places, column, dropped, labels, list(added.values()))
        return (spliced(rows[block], splices, block).tobytes() for block in blocks(len(rows)))
    kept = (number for number in range(len(header.names)) if number not in dropped)
    fields = [labels if number == column else records[f"f{number}"] for number in kept]
    data = b"".join(field.tobytes() for field in (*fields, *[labels] * (column is None), *added.values()))
    packed = lzf.compress(data, len(data) * 17 // 16 + 64)  # room for data that grows instead
    return [_SIZES.pack(len(packed), len(data)), packed]
