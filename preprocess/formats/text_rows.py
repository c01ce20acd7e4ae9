"""Lines and cells of text, as tables, PLY and PCD have them. Labelling leaves every other byte alone."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from preprocess.arrays import Array
from preprocess.formats.point_file import blocks

LINE = re.compile(rb"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]+")
FOLDED = b"\x1e\x1f"  # stand for a line feed and a return within a quoted cell
CELL_ERROR = rb"#(?:N/A|DIV/0!|[A-Z]+[!?])"  # a spreadsheet's
COMMENT = re.compile(rb'[ \t"]*(?!%b)(?:#|//|%%)' % CELL_ERROR)
BLANK = re.compile(rb'[\s,;|"\x1a]*+\Z')  # a spreadsheet's empty row too
_NO_ROW = re.compile(COMMENT.pattern + b"|" + BLANK.pattern)
_LINE_END = re.compile(rb"\r\n|\r|\n")
_QUOTED, _PADDING = rb'"(?:[^"]|"")*+"', b' \t"\r\n'
_AT_ONCE = 2**18  # bytes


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
    relabel: Callable[[bytes, bytes], bytes],
    is_point: Callable[[bytes], bool] = is_row,
) -> Iterator[bytes]:
    """This span of the text, with `relabel(line, id)` for each point's line."""
    ids = (b"%d" % label for rows in blocks(len(labels)) for label in labels[rows].tolist())
    for _, block in text_blocks(content, span):
        lines = block.splitlines(keepends=True)
        yield b"".join([relabel(line, next(ids)) if is_point(line) else line for line in lines])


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
