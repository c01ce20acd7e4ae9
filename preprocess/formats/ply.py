"""PLY. Only the vertices are decoded: mesh libraries would not write the rest back as it came."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from preprocess.arrays import Array
from preprocess.errors import InputError
from preprocess.formats.columns import columns_of, label_column, label_type, with_labels, xyz_and_fields
from preprocess.formats.point_file import LABEL, PointFile, blocks, check_count, damaged
from preprocess.formats.text_rows import LINE, labelled_lines, line_end, read_records

_ByteOrder = Literal["=", "<", ">"]
_BYTE_ORDERS: dict[str, _ByteOrder] = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_C_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_C_TYPES |= {"float": "f4", "double": "f8"}
_ROW = re.compile(rb"\S[^\r\n]*")


@dataclass(frozen=True)
class _Header:
    lines: list[bytes]
    is_text: bool
    byte_order: _ByteOrder
    count: int
    dtype: np.dtype
    property_lines: list[int]  # of the vertices
    later_rows: int  # faces and the like


def read_ply(path: Path) -> PointFile:
    content = path.read_bytes()
    try:
        header = _parse_header(content, path)
    except (ValueError, KeyError, IndexError, TypeError):
        raise damaged(path, "PLY") from None
    check_count(header.count, path)
    start = sum(map(len, header.lines))
    if header.is_text:
        rows = _ROW.finditer(content, start)
        last = next(islice(rows, header.count - 1, None), None)
        if last is None or sum(1 for _ in rows) != header.later_rows:
            raise damaged(path, "PLY")
        end = last.end()
        vertices = read_records(content[:end], start, header.dtype, path)
    else:
        end = start + header.count * header.dtype.itemsize
        if len(content) < end + header.later_rows:
            raise damaged(path, "PLY")
        vertices = np.frombuffer(content, header.dtype, header.count, start)
    column = label_column(header.dtype.names or (), path)

    def save(labels: Array, draft: Path) -> None:
        largest = labels.max()
        with draft.open("wb") as file:
            file.writelines(_labelled_header(header, column, largest))
            if header.is_text:
                file.writelines(labelled_lines(content, start, labels, column))
                return
            for rows in blocks(header.count):
                block = with_labels(vertices[rows], labels[rows], largest, path)
                file.write(block.astype(block.dtype.newbyteorder(header.byte_order)).tobytes())
            file.write(memoryview(content)[end:])

    return PointFile(path, *xyz_and_fields(columns_of(vertices), path), path.name, save)


def _parse_header(content: bytes, path: Path) -> _Header:
    end = re.search(rb"(?m)^end_header[ \t]*\r?\n", content)
    if end is None or not content.removeprefix(b"\xef\xbb\xbf").startswith(b"ply"):
        raise ValueError("no header")
    lines = LINE.findall(content, 0, end.end())
    encoding, counts, properties = "", {}, {}
    for number, line in enumerate(lines):
        match line.decode("latin-1").split():
            case ["format", name, _]:
                encoding = name
            case ["element", name, count]:
                counts[name] = int(count)
            case ["property", *kind, name] if list(counts)[-1] == "vertex":
                properties[number] = (name, kind[0])
    earlier = list(counts.values())[: list(counts).index("vertex")]
    if any(earlier) or any(kind == "list" for _, kind in properties.values()):
        raise InputError(f"{path} has lists in its vertices, or other data before them. Export it without.")
    order, count = _BYTE_ORDERS[encoding], counts.pop("vertex")
    dtype = np.dtype([(name, _C_TYPES.get(kind, kind)) for name, kind in properties.values()])
    return _Header(
        lines,
        encoding == "ascii",
        order,
        count,
        dtype.newbyteorder(order),
        [*properties],
        sum(counts.values()),
    )


def _labelled_header(header: _Header, column: int | None, largest: int) -> list[bytes]:
    lines, newline = header.lines.copy(), line_end(header.lines[0])
    if column is None:
        lines.insert(header.property_lines[-1] + 1, b"property uint " + LABEL.encode() + newline)
    elif label_type(header.dtype[column], largest) != header.dtype[column]:
        number = header.property_lines[column]
        lines[number] = b"property uint " + lines[number].split()[-1] + newline
    return lines
