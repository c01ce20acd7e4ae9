"""PLY. Only the vertices are decoded: mesh libraries would not write the rest back as it came."""

import re
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from preprocess.arrays import Array
from preprocess.formats.columns import label_column
from preprocess.formats.confidence import note_lines, noted_columns
from preprocess.formats.coordinates import split_columns
from preprocess.formats.ply_header import Element, Header, parse_header
from preprocess.formats.point_file import LABEL, Added, PointFile, Room, blocks, check_count, copy_of, damaged
from preprocess.formats.records import NEW_LABEL, column_splices, holds, spliced
from preprocess.formats.text_numbers import as_declared, read_numbers, with_decimal_mark
from preprocess.formats.text_rows import (
    Dialect,
    Rewrite,
    added_cells,
    labelled_text,
    line_end,
    line_number,
    rewriting,
)

_COMMENT = "comment"
_ROW = re.compile(rb"(?<=[\r\n])[ \t]*+[^\s#][^\r\n]*+")


def read_ply(path: Path) -> PointFile:
    content = path.read_bytes()
    header = parse_header(content, path)
    vertices, is_text = header.vertices, header.byte_order == "="
    check_count(vertices.count, path)
    try:
        span, values = (_read_text if is_text else _read_binary)(content, header, path)
    except (ValueError, IndexError, struct.error):
        raise damaged(path, "PLY") from None
    scalars = [number for number, one in enumerate(vertices.properties) if one.length is None]
    names = [vertices.properties[number].name for number in scalars]
    xyz, fields, stated = split_columns(list(zip(names, values, strict=True)), path)
    column = None if (found := label_column(names, path)) is None else scalars[found]
    all_names = [one.name for one in vertices.properties]
    ours = noted_columns(all_names, header.lines, _COMMENT)

    def save(labels: Array, added: Added, draft: Path) -> None:
        dropped = ours if added else {}
        lines, dtype = _labelled_header(header, column, labels.max(), dropped, list(added))
        if is_text:
            cells = added_cells(added, with_decimal_mark(b"", content, span))
            rows = labelled_text(content, span, labels, cells, _rewriting(vertices, column, dropped))
        else:
            more = [one.astype(header.byte_order + "f4", copy=False) for one in added.values()]
            rows = _labelled_binary(
                content, span.start, vertices, column, dropped, labels.astype(dtype), more
            )
        with draft.open("wb") as file:
            for parts in (
                lines,
                [content[header.size : span.start]],
                rows,
                [memoryview(content)[span.stop :]],
            ):
                file.writelines(parts)

    room = Room.among(all_names, ours)
    return PointFile(
        path, xyz, fields, path.name, save if vertices.count else copy_of(path), stated, room=room
    )


def _read_text(content: bytes, header: Header, path: Path) -> tuple[range, list[Array]]:
    """The vertices' bytes, and their properties that are no lists."""
    vertices, rows = header.vertices, _ROW.finditer(content, header.size)
    earlier, later = (
        sum(one.count for one in side if one.properties) for side in (header.before, header.after)
    )
    start = _end_of(rows, earlier, header.size)
    span = range(start, _end_of(rows, vertices.count, start))
    if sum(1 for _ in rows) != later:
        raise damaged(path, "PLY")
    scalars = [one for one in vertices.properties if one.length is None]
    if vertices.has_lists:
        # The lines above stay, blank, so that a fault is told by its line in the file.
        text = b"\n" * (line_number(content, start) - 1) + b"\n".join(
            _without_lists(line.split(), vertices) for line in content[start : span.stop].splitlines()
        )
        table = read_numbers(text, range(len(text)), len(scalars), path)
    else:
        table = read_numbers(content, span, len(scalars), path)
    if len(table) != vertices.count:
        raise damaged(path, "PLY")
    return span, [
        as_declared(values, one.dtype, one.name, path) for one, values in zip(scalars, table.T, strict=True)
    ]


def _end_of(rows: Iterator[re.Match[bytes]], count: int, start: int) -> int:
    if not count:
        return start
    (last,) = islice(rows, count - 1, count)
    return last.end()


def _without_lists(cells: list[bytes], element: Element) -> bytes:
    if not cells:
        return b""
    *places, width = _text_places(cells, element)
    if width != len(cells):
        raise ValueError("a list is not as long as it says")
    return b" ".join(
        cells[at] for at, one in zip(places, element.properties, strict=True) if one.length is None
    )


def _text_places(cells: list[bytes], element: Element) -> list[int]:
    """Each property's first cell in this row, and the number of cells."""
    places = [0]
    for one in element.properties:
        places.append(places[-1] + 1 + (0 if one.length is None else abs(int(cells[places[-1]]))))
    return places


def _rewriting(vertices: Element, column: int | None, dropped: Collection[int]) -> Rewrite:
    @cache
    def at(*places: int) -> Rewrite:
        label = None if column is None else places[column]
        return rewriting(Dialect(), places[-1], label, [places[one] for one in dropped])

    if not vertices.has_lists:
        return at(*range(len(vertices.properties) + 1))
    return lambda line, label, cells: at(*_text_places(line.split(), vertices))(line, label, cells)


def _read_binary(content: bytes, header: Header, path: Path) -> tuple[range, list[Array]]:
    vertices, start = header.vertices, header.size
    if start + sum(one.count * one.least_size for one in (*header.before, vertices, *header.after)) > len(
        content
    ):
        raise damaged(path, "PLY")
    for element in header.before:
        start = _binary_end(content, start, element)
    scalars = [number for number, one in enumerate(vertices.properties) if one.length is None]
    dtype = np.dtype([("", vertices.properties[number].dtype) for number in scalars])
    stop = _binary_end(content, start, vertices)
    if vertices.has_lists:
        packed = bytearray()
        for places in _binary_places(content, start, vertices):
            packed += b"".join([content[places[number] : places[number + 1]] for number in scalars])
        records = np.frombuffer(packed, dtype, vertices.count)
    else:
        records = np.frombuffer(content, dtype, vertices.count, start)
    if stop > len(content):
        raise damaged(path, "PLY")
    return range(start, stop), [records[name] for name in dtype.names or ()]


def _binary_end(content: bytes, start: int, element: Element) -> int:
    if not element.has_lists:
        return start + element.count * element.least_size
    return max((places[-1] for places in _binary_places(content, start, element)), default=start)


def _binary_places(content: bytes, start: int, element: Element) -> Iterator[list[int]]:
    """For each row, where each property starts and where the last ends."""
    steps = [
        (
            one.dtype.itemsize,
            None
            if one.length is None
            else struct.Struct(one.length.str[0].replace("|", "<") + one.length.char),
        )
        for one in element.properties
    ]
    for _ in range(element.count):
        places = [start]
        for size, length in steps:
            start += length.size + size * abs(int(length.unpack_from(content, start)[0])) if length else size
            places.append(start)
        yield places


def _labelled_binary(
    content: bytes,
    start: int,
    vertices: Element,
    column: int | None,
    dropped: Collection[int],
    labels: Array,
    added: Sequence[Array],
) -> Iterator[bytes]:
    if vertices.has_lists:
        kept = [number for number in range(len(vertices.properties)) if number not in dropped]
        for row, places in enumerate(_binary_places(content, start, vertices)):
            label, *more = (values[row : row + 1].tobytes() for values in (labels, *added))
            parts = [label if one == column else content[places[one] : places[one + 1]] for one in kept]
            yield b"".join([*parts, label * (column is None), *more])
        return
    places = next(_binary_places(content, 0, vertices))
    records = np.frombuffer(content, np.uint8, len(labels) * places[-1], start).reshape(len(labels), -1)
    splices = column_splices(places, column, dropped, labels, added)
    for rows in blocks(len(labels)):
        yield spliced(records[rows], splices, rows).tobytes()


def _labelled_header(
    header: Header, column: int | None, largest: int, dropped: Mapping[int, int], added: Sequence[str]
) -> tuple[list[bytes], np.dtype]:
    """Its lines, and the labels' type. `dropped` has properties, each with its comment's line."""
    lines, properties = header.lines.copy(), header.vertices.properties
    dtype, end = np.dtype(header.byte_order + NEW_LABEL.str[1:]), line_end(lines[0])
    if column is not None and holds(properties[column].dtype, largest):
        dtype = properties[column].dtype
    elif column is not None:
        number = properties[column].line
        lines[number] = re.sub(rb"(property\s+)\S+", rb"\1uint", lines[number], count=1)
    for one, comment in dropped.items():
        lines[properties[one].line] = lines[comment] = b""
    new = [*[f"uint {LABEL}"] * (column is None), *(f"float {name}" for name in added)]
    lines[properties[-1].line] += b"".join(f"property {one}".encode() + end for one in new)
    first = next(number for number, line in enumerate(lines) if line.split()[:1] == [b"element"])
    lines[first:first] = note_lines(added, _COMMENT, end)
    return lines, dtype
