"""The top of a text table: where its rows start, what parts their cells, and which line names them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from preprocess.formats.columns import KNOWN, canonical_names
from preprocess.formats.coordinates import coordinate_columns, is_coordinate
from preprocess.formats.text_numbers import is_number
from preprocess.formats.text_rows import BLANK, COMMENT, LINE, Dialect, is_row, line_end

COUNT = re.compile(rb"\s*(\d{1,18})\s*\Z")  # of the points that follow
_DELIMITERS = (b";", b"\t", b",", b"|", b"")  # the earliest wins a tie
_MOST_TITLE_LINES, _LONGEST_LINE = 1000, 2**16
_WORD = re.compile(rb'[^\s,;|"]+')
_RULE = re.compile(rb"[-=_+|\s]+\Z")
_LEAD = re.compile(rb"[ \t]*(?:#+|//+|%+)?[ ]*(?:(?:columns|fields|format)[ ]*[:=][ ]*)?", re.IGNORECASE)
# Between spaces, a unit in brackets belongs to the name before it.
_SPACED_NAME = re.compile(rb'"[^"]*"|(?:[^\s(\[]|\s*[(\[][^()\[\]]*[)\]]|[(\[])+')


@dataclass(frozen=True)
class Header:
    line: re.Match[bytes]
    names: list[str]
    delimiter: bytes

    @property
    def names_coordinates(self) -> bool:
        return coordinate_columns(self.names) is not None

    def with_names(self, dropped: Iterable[str], added: Iterable[str]) -> bytes:
        """The line, without some names and with more at its end. Its first name must stay."""
        line = self.line[0]
        names = line.rstrip(b" \t\r\n" + self.delimiter)
        trail, gap, quote = line[len(names) :], gap_in(names, self.delimiter), b'"' * names.endswith(b'"')
        parting = re.escape(self.delimiter) or rb"[ \t]"
        for name in dropped:
            cell = rb"""%b\s*["']?%b["']?(?= *%b|\Z)""" % (parting, re.escape(name.encode()), parting)
            names = re.sub(rb"(.*)" + cell, rb"\1", names, count=1).rstrip(b" \t")
        return names + b"".join(gap + quote + name.encode() + quote for name in added) + trail


@dataclass(frozen=True)
class Top:
    above: list[re.Match[bytes]]  # lines that are not blank
    first: re.Match[bytes] | None  # row


def read_top(content: bytes, start: int) -> Top:
    """A damaged row must not pass for a title, nor a title with numbers in it for a row."""
    lines = (line for line in LINE.finditer(content, start) if not BLANK.match(line[0]))
    top = list(islice(lines, _MOST_TITLE_LINES))
    first, is_named = None, False
    for number, line in enumerate(top):
        text = line[0][:_LONGEST_LINE]
        words = [is_number(word) for word in _WORD.findall(text)]
        if any(header.names_coordinates for header in _readings(line)) or _numbers_columns(
            top[number : number + 2]
        ):
            first, is_named = None, is_named or not COMMENT.match(text)
        elif is_row(text) and not COUNT.match(text) and not _RULE.match(text):
            is_numeric = sum(words) >= 3 or (sum(words) == 2 and (words[0] or len(words) == 3))
            if first is not None and is_numeric:
                break
            if first is None and (is_numeric or is_named):
                first = number
                if sum(words) >= 3 and (is_named or all(words)):
                    break
    return Top(top, None) if first is None else Top(top[:first], top[first])


def delimiter_of(rows: list[bytes]) -> bytes:
    """The one that sets most numbers apart."""
    return max(_DELIMITERS, key=lambda one: sum(sum(map(is_number, Dialect(one).cells(row))) for row in rows))


def gap_in(line: bytes, delimiter: bytes) -> bytes:
    """What to put before a new cell."""
    if not delimiter:
        return b"\t" if b"\t" in line else b" "
    return delimiter + b" " * line.partition(delimiter)[2].startswith(b" ")


def find_header(above: list[re.Match[bytes]], widths: range, delimiter: bytes, path: Path) -> Header | None:
    """The last line that names the coordinates, or else one that seems meant as names."""
    readings = [header for line in reversed(above) for header in _readings(line)]
    fitting = [header for header in readings if len(header.names) in widths]
    for header in (*fitting, *readings):
        if header.names_coordinates:
            return header
    # Names that we do not know may be in any order, so they must not be skipped as a title.
    for header in fitting:
        is_last = header.line is above[-1] and not COMMENT.match(header.line[0])
        if (is_last and header.delimiter == delimiter) or _known_among(header.names, path) > 1:
            return header
    return None


def trimmed(cells: list[bytes]) -> list[bytes]:
    """Without the empty cells that trailing delimiters make."""
    return cells[: max((number + 1 for number, cell in enumerate(cells) if cell), default=0)]


def _readings(line: re.Match[bytes]) -> list[Header]:
    """A header need not be parted as its rows are."""
    text = line[0][:_LONGEST_LINE]
    lead = _LEAD.match(text)
    text = text[lead.end() if lead and lead[0].strip() else 0 : len(text) - len(line_end(text))]
    readings = []
    for delimiter in _DELIMITERS:
        cells = trimmed(Dialect(delimiter).cells(text)) if delimiter else _SPACED_NAME.findall(text)
        if len(cells) > 2 and not any(cell.endswith((b",", b";")) for cell in cells):
            names = [cell.strip(b"\"' ").decode(errors="replace") for cell in cells]
            readings.append(Header(line, names, delimiter))
    return readings


def _numbers_columns(lines: list[re.Match[bytes]]) -> bool:
    """pandas heads unnamed columns 0,1,2."""
    cells = lines[0][0].strip().removeprefix(b",").split(b",")
    counts_up = len(cells) > 2 and cells == [b"%d" % number for number in range(len(cells))]
    return counts_up and b"." in lines[-1][0]


def _known_among(names: list[str], path: Path) -> int:
    return sum(is_coordinate(name) or canonical_names([name], path)[0] in KNOWN for name in names)
