"""Text tables of points, with or without a header."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from pathlib import Path

import numpy as np

from preprocess.arrays import Array
from preprocess.errors import InputError, NotACloudError
from preprocess.formats.columns import KNOWN, NAME_THEM, canonical_names, label_column, plain_name
from preprocess.formats.confidence import CONFIDENCE, PROBABILITY
from preprocess.formats.coordinates import coordinate_columns, split_columns
from preprocess.formats.point_file import LABEL, Added, PointFile, Room, check_count, copy_of
from preprocess.formats.text_header import (
    COUNT,
    Header,
    Top,
    delimiter_of,
    find_header,
    gap_in,
    read_top,
    trimmed,
)
from preprocess.formats.text_numbers import NumberReader, first_rows, is_number, is_word, with_decimal_mark
from preprocess.formats.text_rows import (
    ADDED_CELL,
    LINE,
    Dialect,
    added_cells,
    is_row,
    labelled_text,
    line_number,
    rewriting,
)
from preprocess.formats.text_source import read_source
from preprocess.formats.unnamed import given_names, guess_names, unclear

_COUNT_LINE = re.compile(rb"[\r\n][ \t]*+(\d{1,18}+)[ \t]*+(?=[\r\n]|\Z)")
_MAYBE_THOUSANDS = re.compile(rb"[-+]?[1-9]\d{0,2},\d{3}")
_OUR_CONFIDENCE = re.compile(rf"{CONFIDENCE}(_\d+)?")


def read_text(path: Path, columns: Sequence[str] | None) -> PointFile:
    source = read_source(path)
    content = source.content
    top = read_top(content, len(BOM_UTF8) * content.startswith(BOM_UTF8))
    if top.first is None:
        return _without_points(path, top)
    span = range(top.first.start(), len(content))
    rows = first_rows(content, span)
    dialect = with_decimal_mark(delimiter_of(rows), content, span)
    cells = dialect.cells(rows[0])
    widths = range(len(trimmed(cells)), len(cells) + 1)
    header = find_header(top.above, widths, dialect.delimiter, path)
    names = _stated_names(header, columns, widths, content, path)
    if header and len(header.names) not in widths:
        header = None
    heading = _bare(header.line[0]) if header else None
    is_pts = path.suffix.lower() == ".pts"

    def is_point(line: bytes) -> bool:
        """Joined files repeat their header, and each scan of a .pts starts with its count."""
        return is_row(line) and _bare(line) != heading and not (is_pts and COUNT.match(line))

    reader = NumberReader(path, dialect, len(names) if names else widths.start, is_point)
    sample = [dialect.cells(row) for row in filter(is_point, rows)]
    _expect_words(reader, names, sample)
    _check_commas(reader, names, sample, content, span)
    table = reader.read(content, span)
    check_count(len(table), path)
    if is_pts:
        _check_counts(top, content, span, len(table), path)
    column = _label_to_replace(names, reader) if names else None
    named = zip(names or guess_names(table, path), table.T, strict=True)
    xyz, fields, stated = split_columns([one for at, one in enumerate(named) if at not in reader.words], path)

    room, ours = None, []
    if header and header.names_coordinates:  # or else a wider file would no longer fit the user's names
        ours = _added_before(header.names, column, sample)
        room = Room.among(header.names, ours, is_certain=False)

    def save(labels: Array, added: Added, draft: Path) -> None:
        gap, dropped = gap_in(rows[0], dialect.delimiter), ours if added else []
        cells, rewrite = (
            added_cells(added, dialect, gap),
            rewriting(dialect, reader.width, column, dropped, gap),
        )
        parts: Iterator[bytes] = chain(
            [content[: span.start]], labelled_text(content, span, labels, cells, rewrite, is_point)
        )
        if header and (more := [*[LABEL] * (column is None), *added]):
            line = header.with_names([header.names[one] for one in dropped], more)
            parts = (_with_heading(part, header, line) for part in parts)
        with draft.open("wb") as file:
            file.writelines(map(source.restored, parts))

    return PointFile(path, xyz, fields, path.name, save, stated, guessed_names=not names, room=room)


def _added_before(names: list[str], label: int | None, sample: list[list[bytes]]) -> list[int]:
    """A table has no place for a note. Our columns follow the labels, and have our names and digits."""
    later = range(len(names) if label is None else label + 1, len(names))
    alike = [at for at in later if all(ADDED_CELL.fullmatch(row[at]) for row in sample)]
    firsts = [at for at in alike if _OUR_CONFIDENCE.fullmatch(names[at])]
    if not firsts:
        return []
    rest = range(firsts[-1] + 1, len(names))
    return [firsts[-1], *takewhile(lambda at: at in alike and names[at].startswith(PROBABILITY), rest)]


def _bare(line: bytes) -> bytes:
    return line.removeprefix(BOM_UTF8).strip()


def _with_heading(text: bytes, header: Header, line: bytes) -> bytes:
    heading, new = _bare(header.line[0]), _bare(line)
    if heading not in text:
        return text
    lines = text.splitlines(keepends=True)
    return b"".join(one.replace(heading, new) if _bare(one) == heading else one for one in lines)


def _without_points(path: Path, top: Top) -> PointFile:
    """A header, or a count of zero, must show that the file is a table."""
    counts = [int(count[1]) for line in top.above if (count := COUNT.match(line[0]))]
    header = find_header(top.above[-1 - len(counts) :], range(0), b"", path)
    if any(counts) or not (header or len(counts) == len(top.above) == 1):
        error = InputError if any(counts) and path.suffix.lower() == ".pts" else NotACloudError
        raise error(f"{path} holds no rows of numbers. Export it again as UTF-8 text, or remove it.")
    xyz, fields, stated = split_columns(
        [(name, np.empty(0)) for name in (header.names if header else "xyz")], path
    )
    room = Room(header.names, ()) if header else None
    return PointFile(path, xyz, fields, path.name, copy_of(path), stated, room=room)


def _stated_names(
    header: Header | None, columns: Sequence[str] | None, widths: range, content: bytes, path: Path
) -> list[str] | None:
    if header and header.names_coordinates and len(header.names) in widths:
        return header.names
    if columns:
        return given_names(columns, len(columns) if len(columns) in widths else widths.start, path)
    if header is None:
        return None
    place = f"{path}, line {line_number(content, header.line.start())}"
    if header.names_coordinates:
        raise InputError(
            f"{place} has {len(header.names)} names for {widths.start} columns in the first row. {NAME_THEM}"
        )
    raise InputError(
        f"{place}: `{' '.join(header.names)}` does not name the coordinates. "
        f"If it is a title, start it with #. {NAME_THEM}"
    )


def _expect_words(reader: NumberReader, names: list[str] | None, sample: list[list[bytes]]) -> None:
    """A word is a fault in a column that the network may read, unless the column holds nothing else."""
    columns = [[row[column] for row in sample if column < len(row)] for column in range(reader.width)]
    words = {
        at for at, cells in enumerate(columns) if any(map(is_word, cells)) and not any(map(is_number, cells))
    }
    if names is None:
        if words and reader.width - len(words) >= 3 and all(len(row) >= reader.width for row in sample):
            raise unclear(reader.path, reader.width)
        return
    axes = set(coordinate_columns(names) or ())
    reader.optional = {
        at for at, name in enumerate(canonical_names(names, reader.path)) if name not in KNOWN
    } - axes
    reader.words = words - axes


def _check_commas(
    reader: NumberReader, names: list[str] | None, sample: list[list[bytes]], content: bytes, span: range
) -> None:
    """Semicolons go with decimal commas. Without them, the numbers must show what a comma means."""
    dialect, place = reader.dialect, f"{reader.path}, line {line_number(content, span.start)}"
    if dialect.decimal_comma and dialect.delimiter != b";":
        rows = filter(reader.is_point, (line[0] for line in LINE.finditer(content, span.start)))
        with_commas = (
            cell for row in rows for cell in dialect.cells(row) if b"," in cell and is_number(cell)
        )
        if all(map(_MAYBE_THOUSANDS.fullmatch, with_commas)):
            raise InputError(
                f"{place}: the commas may be decimal, or may part thousands. "
                "Export it with decimal points and no thousands separators."
            )
    cells = [cell for row in sample for cell in row]
    is_whole = dialect == Dialect(b",") and all(cell.lstrip(b"-").isdigit() for cell in cells)
    if not names and is_whole and any(re.match(rb"0\d", cell) for cell in cells):
        raise InputError(
            f"{place}: commas seem to part both the columns and their decimals. "
            f"Export it with decimal points. If they only part columns: {NAME_THEM}"
        )


def _check_counts(top: Top, content: bytes, span: range, points: int, path: Path) -> None:
    counts = [count[1] for line in top.above if (count := COUNT.match(line[0]))]
    if counts and sum(map(int, counts)) == points:
        return
    counts += _COUNT_LINE.findall(content, span.start)
    if counts and (declared := sum(map(int, counts))) != points:
        raise InputError(
            f"{path} declares {declared} points and holds {points}, so it may be truncated. "
            "Copy it again, or mend the lines that count them."
        )


def _label_to_replace(names: list[str], reader: NumberReader) -> int | None:
    """A column of class names is kept, unless it has the name that ours would get."""
    column = label_column(names, reader.path)
    return (
        None if column is None or (column in reader.words and plain_name(names[column]) != LABEL) else column
    )
