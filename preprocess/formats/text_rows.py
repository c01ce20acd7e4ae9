"""Lines and cells of text, as tables, PLY and PCD have them. Labelling leaves every other byte alone."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np

from preprocess.arrays import Array
from preprocess.formats.point_file import Added, blocks

LINE = re.compile(rb"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]+")
FOLDED = b"\x1e\x1f"  # stand for a line feed and a return within a quoted cell
CELL_ERROR = rb"#(?:N/A|DIV/0!|[A-Z]+[!?])"  # a spreadsheet's
COMMENT = re.compile(rb'[ \t"]*(?!%b)(?:#|//|%%)' % CELL_ERROR)
BLANK = re.compile(rb'[\s,;|"\x1a]*+\Z')  # a spreadsheet's empty row too
_NO_ROW = re.compile(COMMENT.pattern + b"|" + BLANK.pattern)
_LINE_END = re.compile(rb"\r\n|\r|\n")
_QUOTED, _PADDING = rb'"(?:[^"]|"")*+"', b' \t"\r\n'
_AT_ONCE = 2**18  # bytes
_DECIMALS, _FORMATTED_AT_ONCE = 5, 2**14  # of an added cell; rows
ADDED_CELL = re.compile(rb"0[.,]\d{%d}|1[.,]0{%d}" % (_DECIMALS, _DECIMALS))
Rewrite = Callable[[bytes, bytes, bytes], bytes]  # a row, given its label and its added cells


@dataclass(frozen=True)
class Dialect:
    delimiter: bytes = b""  # none for any run of spaces and tabs
    decimal_comma: bool = False

    def cells(self, line: bytes) -> list[bytes]:
        """Without their padding and quotes."""
        if b'"' in line:
            cells = self._cells.findall(self.delimiter + line)
        else:
            cells = line.split(self.delimiter or None)
        return [cell.strip(_PADDING) for cell in cells]

    def up_to(self, column: int) -> re.Pattern[bytes]:
        """Matches a row up to this column, whose cell is the group."""
        lead, gap = (b"", re.escape(self.delimiter)) if self.delimiter else (rb"\s*+", rb"\s++")
        return re.compile(b"%b(?:%b%b){%d}(%b)" % (lead, self._cell, gap, column, self._cell))

    @cached_property
    def _cell(self) -> bytes:
        if not self.delimiter:
            return rb"(?>%b\S*+|\S++)" % _QUOTED
        return rb" *+(?:%b)?+[^%b\r\n]*+" % (_QUOTED, re.escape(self.delimiter))

    @cached_property
    def _cells(self) -> re.Pattern[bytes]:
        return re.compile(b"%b(%b)" % (re.escape(self.delimiter), self._cell))


def is_row(line: bytes) -> bool:
    return not _NO_ROW.match(line)


def text_blocks(content: bytes, span: range) -> Iterator[tuple[int, bytes]]:
    """Runs of whole lines, and where each starts."""
    start = span.start
    while start < span.stop:
        end = _LINE_END.search(content, min(start + _AT_ONCE, span.stop), span.stop)
        stop = end.end() if end else span.stop
        yield start, content[start:stop]
        start = stop


def line_number(content: bytes, position: int) -> int:
    feeds, returns, both, folded = (
        content.count(end, 0, position) for end in (b"\n", b"\r", b"\r\n", FOLDED[:1])
    )
    return feeds + returns - both + folded + 1


def line_end(line: bytes) -> bytes:
    return line[len(line.rstrip(b"\r\n")) :]


def labelled_text(
    content: bytes,
    span: range,
    labels: Array,
    cells: Iterator[bytes],
    rewrite: Rewrite,
    is_point: Callable[[bytes], bool] = is_row,
) -> Iterator[bytes]:
    """This span of the text, with each point's line rewritten."""
    ids = (b"%d" % label for rows in blocks(len(labels)) for label in labels[rows].tolist())
    for _, block in text_blocks(content, span):
        lines = block.splitlines(keepends=True)
        yield b"".join([rewrite(line, next(ids), next(cells)) if is_point(line) else line for line in lines])


def added_cells(added: Added, dialect: Dialect, gap: bytes = b" ") -> Iterator[bytes]:
    """Each row's, with a gap before each cell. They are of one width, so NumPy can write their digits."""
    if not added:
        yield from repeat(b"")
    mark = b"," if dialect.decimal_comma else b"."
    quote = b'"' * (mark == dialect.delimiter)
    blank = np.frombuffer(gap + quote + b"0" + mark + b"0" * _DECIMALS + quote, np.uint8)
    digits = np.flatnonzero(blank == ord("0"))
    for start in range(0, max(map(len, added.values())), _FORMATTED_AT_ONCE):
        values = np.column_stack([one[start : start + _FORMATTED_AT_ONCE] for one in added.values()])
        units = np.rint(np.nan_to_num(values) * 10**_DECIMALS).astype(np.int32)
        text = np.tile(blank, (*units.shape, 1))
        for power, place in enumerate(digits[::-1]):
            text[..., place] = ord("0") + units // 10**power % 10
        yield from text.reshape(len(text), -1).view(f"S{text[0].size}")[:, 0].tolist()


def rewriting(
    dialect: Dialect, width: int, column: int | None, dropped: Collection[int] = (), gap: bytes = b" "
) -> Rewrite:
    """For rows of this many cells. Labels without a `column` get a new one, before the added cells."""
    replace = None if column is None else replacing(dialect, column)
    append, drop = appending(dialect, width, b""), dropping(dialect, dropped)

    def rewrite(line: bytes, label: bytes, cells: bytes) -> bytes:
        line = replace(line, label) if replace else line
        if more := cells if replace else gap + label + cells:
            line = append(line, more)
        return drop(line) if dropped else line

    return rewrite


def dropping(dialect: Dialect, columns: Collection[int]) -> Callable[[bytes], bytes]:
    """Removes these cells from a row. Its last cell must stay."""
    firsts = sorted(column for column in columns if column - 1 not in columns)
    stops = sorted(column + 1 for column in columns if column + 1 not in columns)
    runs = [(dialect.up_to(first), dialect.up_to(stop)) for first, stop in zip(firsts, stops, strict=True)]

    def drop(line: bytes) -> bytes:
        for first, stop in reversed(runs):
            line = line[: _cell_span(first, line)[0]] + line[_cell_span(stop, line)[0] :]
        return line

    return drop


def replacing(dialect: Dialect, column: int) -> Callable[[bytes, bytes], bytes]:
    """Puts a value into this column of a row, within the cell's padding and quotes."""
    pattern = dialect.up_to(column)

    def replace(line: bytes, value: bytes) -> bytes:
        start, stop = _cell_span(pattern, line)
        cell = line[start:stop]
        former = cell.strip(_PADDING)
        start += cell.find(former) if former else cell.find(b'"') + 1
        return line[:start] + value + line[start + len(former) :]

    return replace


def appending(dialect: Dialect, width: int, gap: bytes = b" ") -> Callable[[bytes, bytes], bytes]:
    """Adds a cell to a row of this many, before whatever trails them."""
    pattern = dialect.up_to(width - 1)

    def append(line: bytes, value: bytes) -> bytes:
        stop = _cell_span(pattern, line)[1]
        return line[:stop] + gap + value + line[stop:]

    return append


def _cell_span(pattern: re.Pattern[bytes], line: bytes) -> tuple[int, int]:
    match = pattern.match(line)
    assert match is not None  # reading has counted the cells
    return match.span(1)
