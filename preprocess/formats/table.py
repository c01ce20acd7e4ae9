"""Text tables of points, with or without a header."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from preprocess.arrays import Array
from preprocess.errors import InputError, NotACloudError
from preprocess.formats.columns import KNOWN, NAME_THEM, canonical_names, label_column, plain_name
from preprocess.formats.coordinates import coordinate_columns, split_columns
from preprocess.formats.point_file import LABEL, PointFile, check_count, copy_of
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
    LINE,
    Dialect,
    appending,
    is_row,
    labelled_text,
    line_number,
    replacing,
)
from preprocess.formats.text_source import read_source
from preprocess.formats.unnamed import given_names, guess_names, unclear

_COUNT_LINE = re.compile(rb"[\r\n][ \t]*+(\d{1,18}+)[ \t]*+(?=[\r\n]|\Z)")
_MAYBE_THOUSANDS = re.compile(rb"[-+]?[1-9]\d{0,2},\d{3}")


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

    def save(labels: Array, draft: Path) -> None:
        if column is None:
            relabel = appending(dialect, reader.width, gap_in(rows[0], dialect.delimiter))
        else:
            relabel = replacing(dialect, column)
        parts: Iterator[bytes] = chain(
            [content[: span.start]], labelled_text(content, span, labels, relabel, is_point)
        )
        if header and column is None:
            parts = (_with_label_named(part, header) for part in parts)
        with draft.open("wb") as file:
            file.writelines(map(source.restored, parts))

    return PointFile(path, xyz, fields, path.name, save, stated, guessed_names=not names)


def _bare(line: bytes) -> bytes:
    return line.removeprefix(BOM_UTF8).strip()


def _with_label_named(text: bytes, header: Header) -> bytes:
    heading, longer = _bare(header.line[0]), _bare(header.with_name(LABEL.encode()))
    if heading not in text:
        return text
    lines = text.splitlines(keepends=True)
    return b"".join(line.replace(heading, longer) if _bare(line) == heading else line for line in lines)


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
    return PointFile(path, xyz, fields, path.name, copy_of(path), stated)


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
