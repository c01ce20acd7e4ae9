"""Rows of text as numbers. NumPy parses each run of plain rows; only the others are read cell by cell."""

import re
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import islice
from math import nan
from pathlib import Path

import numpy as np

from preprocess.arrays import Array, Float64
from preprocess.errors import InputError
from preprocess.formats.text_rows import BLANK, CELL_ERROR, LINE, Dialect, is_row, line_number, text_blocks
from preprocess.formats.text_table import NUMBER

_MISSING = re.compile(CELL_ERROR + rb"||n/?a|null|none|-|-?nan\(\w*\)|-?1[.,]#(qnan|ind)0*", re.IGNORECASE)
_COMMA_NUMBER = re.compile(rb"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
# Python reads 1_000 as a number, and NumPy takes more bytes for spaces than `Dialect` does.
_ODD = b"_\x1c\x1d\x1e\x1f\x85\xa0"
_FOR_POINTS = bytes.maketrans(b"\r" + _ODD, b"\n" + b"?" * len(_ODD))
_FOR_COMMAS = bytes.maketrans(b",.\r" + _ODD, b".?\n" + b"?" * len(_ODD))
_SAMPLE, _MOST_QUOTED = 100, 80


def is_number(cell: bytes) -> bool:
    """With either decimal mark."""
    return bool(NUMBER.fullmatch(cell) or _COMMA_NUMBER.fullmatch(cell))


def is_word(cell: bytes) -> bool:
    return not (is_number(cell) or _MISSING.fullmatch(cell))


def first_rows(content: bytes, span: range) -> list[bytes]:
    lines = (line[0] for line in LINE.finditer(content, span.start, span.stop))
    return list(islice(filter(is_row, lines), _SAMPLE))


def with_decimal_mark(delimiter: bytes, content: bytes, span: range) -> Dialect:
    """The mark that most numbers of the first rows have; if they are all whole, the one that comes first."""
    cells = [cell for row in first_rows(content, span) for cell in Dialect(delimiter).cells(row)]
    commas, points = (sum(mark in cell for cell in filter(is_number, cells)) for mark in (b",", b"."))
    if commas or points or delimiter == b",":
        return Dialect(delimiter, commas > points)
    comma, point = (content.find(mark, span.start, span.stop) for mark in (b",", b"."))
    return Dialect(delimiter, comma >= 0 and not 0 <= point < comma)


@dataclass
class NumberReader:
    path: Path
    dialect: Dialect
    width: int
    is_point: Callable[[bytes], bool] = is_row
    optional: Set[int] = frozenset()  # columns that may turn out to hold words
    words: set[int] = field(default_factory=set)  # columns that do; reading adds to them

    def read(self, content: bytes, span: range) -> Float64:
        """[N, width]. A missing value is NaN, and so is a word."""
        parts = [np.empty((0, self.width))]
        for start, block in text_blocks(content, span):
            table = self._plain(block)
            if table is None:
                table = np.array(list(self._rows(content, start, block))).reshape(-1, self.width)
            parts.append(table)
        return np.concatenate(parts)

    @property
    def _translation(self) -> bytes:
        return _FOR_COMMAS if self.dialect.decimal_comma else _FOR_POINTS

    def _plain(self, block: bytes) -> Float64 | None:
        delimiter = self.dialect.delimiter
        if BLANK.match(block) or (delimiter == b"," and self.dialect.decimal_comma):
            return None
        text = block.translate(self._translation)
        if delimiter and text.rstrip(b"\n").endswith(delimiter):
            text = text.replace(delimiter + b"\n", b"\n")
        lines = text.decode("latin-1").split("\n")
        dtype = np.dtype([("", "U1" if column in self.words else "f8") for column in range(self.width)])
        try:
            records = np.loadtxt(lines, dtype, None, delimiter.decode() or None, ndmin=1, quotechar='"')
        except ValueError:
            return None
        # An open quote swallows lines, and a first column of words would take in a comment's mark.
        if b'"' in block and len(records) != len(lines) - lines.count(""):
            return None
        if 0 in self.words and len(records) != sum(map(self.is_point, block.splitlines())):
            return None
        if not self.words:
            return records.view(np.float64).reshape(-1, self.width)
        table = np.full((len(records), self.width), nan)
        for column in set(range(self.width)) - self.words:
            table[:, column] = records[f"f{column}"]
        return table

    def _rows(self, content: bytes, start: int, block: bytes) -> Iterator[list[float]]:
        for line in block.splitlines(keepends=True):
            if self.is_point(line):
                try:
                    yield self._numbers(self.dialect.cells(line))
                except ValueError as fault:
                    quoted = line.rstrip(b"\r\n")[:_MOST_QUOTED].decode(errors="replace")
                    raise InputError(
                        f"{self.path}, line {line_number(content, start)}: {quoted!r} {fault}. "
                        "Mend the line, or start it with # if it is no point."
                    ) from None
            start += len(line)

    def _numbers(self, cells: Sequence[bytes]) -> list[float]:
        if len(cells) < self.width or any(cells[self.width :]):
            raise ValueError(f"does not have {self.width} columns")
        numbers, translation = [nan] * self.width, self._translation
        for column, cell in enumerate(cells[: self.width]):
            if column not in self.words:
                try:
                    numbers[column] = float(cell.translate(translation))
                except ValueError:
                    self._note_word(column, cell)
        return numbers

    def _note_word(self, column: int, cell: bytes) -> None:
        if _MISSING.fullmatch(cell):
            return
        if column not in self.optional:
            mark = "comma" if self.dialect.decimal_comma else "point"
            raise ValueError(
                f"has {cell[:_MOST_QUOTED].decode(errors='replace')!r} in column {column + 1}, which is not "
                f"a number with a decimal {mark} and no thousands separator"
            ) from None
        self.words.add(column)


def read_numbers(content: bytes, span: range, width: int, path: Path) -> Float64:
    """[N, width] of rows that spaces part, as in PLY and PCD."""
    return NumberReader(path, with_decimal_mark(b"", content, span), width).read(content, span)


def as_declared(values: Array, dtype: np.dtype, name: str, path: Path) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        stored = values.astype(dtype)
    if dtype.kind != "f" and (stored != values).any():
        raise InputError(f"{path} has values of {name} that its declared type cannot hold. Mend the header.")
    return stored
