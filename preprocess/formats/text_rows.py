"""Rows of numbers in text, as tables, PLY and PCD have them. Labelling leaves every other digit alone."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from preprocess.arrays import Array
from preprocess.errors import InputError
from preprocess.formats.text_table import read_rows

CELL = re.compile(rb'[^\s,;"]+')
LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def read_records(content: bytes, start: int, dtype: np.dtype, path: Path) -> Array:
    """The lines from byte `start` on, as a structured array."""
    columns: Mapping[str, object] = dtype.fields or {}
    table = read_rows(content, start, path, len(columns), np.float64)
    records = np.empty(len(table), dtype)
    for name, values in zip(columns, table.T, strict=True):
        with np.errstate(invalid="ignore", over="ignore"):
            records[name] = values
        if dtype[name].kind != "f" and (records[name] != values).any():
            raise InputError(
                f"{path} has values of {name} that its declared type cannot hold. Mend the header."
            )
    return records


def labelled_lines(
    content: bytes, start: int, labels: Array, column: int | None, separator: bytes = b" "
) -> Iterator[bytes]:
    """The lines from byte `start` on, with labels in this column or a new last one of the first rows."""
    ids = iter(labels)
    for match in LINE.finditer(content, start):
        line = match[0]
        if not CELL.search(line) or (label := next(ids, None)) is None:
            yield line
        elif column is None:
            yield with_cell(line, b"%d" % label, separator)
        else:
            cell = list(CELL.finditer(line))[column]
            yield b"%b%d%b" % (line[: cell.start()], label, line[cell.end() :])


def with_cell(line: bytes, cell: bytes, separator: bytes) -> bytes:
    return line.rstrip(b" \t,;\r\n") + separator + cell + line_end(line)


def line_end(line: bytes) -> bytes:
    return line[len(line.rstrip(b"\r\n")) :]
