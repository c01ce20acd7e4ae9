"""A PLY file's header, with its lines as they came."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from preprocess.formats.point_file import damaged
from preprocess.formats.text_rows import LINE

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8", "f2")}


@dataclass(frozen=True)
class Property:
    name: str
    dtype: np.dtype
    length: np.dtype | None  # of a list
    line: int


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def has_lists(self) -> bool:
        return any(one.length is not None for one in self.properties)

    @property
    def least_size(self) -> int:
        """Of a binary row."""
        return sum((one.dtype if one.length is None else one.length).itemsize for one in self.properties)


@dataclass(frozen=True)
class Header:
    lines: list[bytes]
    byte_order: str  # "=" for text
    before: list[Element]
    vertices: Element
    after: list[Element]

    @property
    def size(self) -> int:
        return sum(map(len, self.lines))


def parse_header(content: bytes, path: Path) -> Header:
    first = re.match(rb"(?:%b)?ply[ \t]*(\r\n|\r|\n)" % BOM_UTF8, content, re.IGNORECASE)
    # Binary data may start with a line feed, so a return alone ends this line only if it ends the first.
    ending = rb"\r" if first and first[1] == b"\r" else rb"\r?\n"
    last = first and re.search(rb"[\r\n][ \t]*end_header[ \t]*(?:%b|\Z)" % ending, content)
    if not last:
        raise damaged(path, "PLY")
    lines, order, elements = LINE.findall(content, 0, last.end()), "", []
    try:
        for number, line in enumerate(lines):
            match [word.decode(errors="replace") for word in line.split()]:
                case ["format", encoding, _]:
                    order = _BYTE_ORDERS[encoding]
                case ["element", name, count] if count.isdecimal():
                    elements.append(Element(name, int(count)))
                case ["property", "list", length, kind, name]:
                    types = np.dtype(order + _TYPES[kind]), np.dtype(order + _TYPES[length])
                    elements[-1].properties.append(Property(name, *types, number))
                case ["property", kind, *words] if words:
                    dtype = np.dtype(order + _TYPES[kind])
                    elements[-1].properties.append(Property(" ".join(words), dtype, None, number))
                case ["element" | "property", *_]:
                    raise ValueError(line)
        place = [element.name for element in elements].index("vertex")
    except (ValueError, KeyError, IndexError):
        raise damaged(path, "PLY") from None
    if not order or not elements[place].properties:
        raise damaged(path, "PLY")
    return Header(lines, order, elements[:place], elements[place], elements[place + 1 :])
