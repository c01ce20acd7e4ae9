"""Text tables of points. The last line above the numbers may name the columns."""

import re
from codecs import BOM_UTF8
from pathlib import Path

import numpy as np

from preprocess.arrays import Array
from preprocess.errors import InputError
from preprocess.formats.columns import guess_names, label_column, xyz_and_fields
from preprocess.formats.point_file import LABEL, PointFile, damaged
from preprocess.formats.text_rows import CELL, LINE, labelled_lines, with_cell
from preprocess.formats.text_table import NUMBER, read_rows

_PLAIN = bytes.maketrans(b';"', b"  ")
_MOST_TITLE_LINES = 100


def read_text(path: Path) -> PointFile:
    content = path.read_bytes().removeprefix(BOM_UTF8)
    above, first = _titles_and_first_row(content, path)
    separator = _separator(first[0], path)
    width = len(CELL.findall(first[0]))
    header = next((line for line in reversed(above) if _is_header(line[0], width)), None)
    names = _names(header[0]) if header else []
    if header and len(names) != width:
        raise InputError(
            f"{path} has {len(names)} names for {width} columns in its first row. "
            "Give each column one name, and a number in every row."
        )
    table = read_rows(content.translate(_PLAIN), first.start(), path, width, np.float64)
    count = above[0][0].strip() if above and path.suffix.lower() == ".pts" else b""
    if count.isdigit() and int(count) != len(table):
        raise damaged(path, ".pts")
    names = names or guess_names(table, path)
    column = label_column(names, path)
    xyz, fields = xyz_and_fields(dict(zip(names, table.T, strict=True)), path)

    def save(labels: Array, draft: Path) -> None:
        titles = content[: first.start()]
        if header and column is None:
            named = with_cell(header[0], LABEL.encode(), separator)
            titles = titles[: header.start()] + named + titles[header.end() :]
        with draft.open("wb") as file:
            file.write(titles)
            file.writelines(labelled_lines(content, first.start(), labels, column, separator))

    return PointFile(path, xyz, fields, path.name, save)


def _titles_and_first_row(content: bytes, path: Path) -> tuple[list[re.Match[bytes]], re.Match[bytes]]:
    """A line that starts with a number and has more is a row, so a damaged one cannot pass for a title."""
    titles: list[re.Match[bytes]] = []
    for line in LINE.finditer(content):
        cells = CELL.findall(line[0])
        numeric = [bool(NUMBER.fullmatch(cell)) for cell in cells]
        is_comment = line[0].lstrip().startswith((b"#", b"//"))
        if len(cells) > 1 and not is_comment and (numeric[0] or 2 * sum(numeric) > len(cells)):
            return titles, line
        if cells:
            titles.append(line)
        if len(titles) > _MOST_TITLE_LINES:
            break
    raise InputError(f"{path} holds no rows of numbers. Export it again as UTF-8 text, or remove it.")


def _separator(row: bytes, path: Path) -> bytes:
    gaps = re.findall(rb"[\s,;]+", row.strip(b" \t,;\r\n"))
    if len({b"," in gap for gap in gaps}) > 1:
        raise InputError(
            f"{path} has decimal commas or mixed separators. Use decimal points, and one separator."
        )
    return gaps[0] if gaps else b" "


def _names(line: bytes) -> list[str]:
    text = re.sub(r"\s*(\(.*?\)|\[.*?\])|[\"']", "", line.decode(errors="replace")).strip("#/ \t,;\r\n")
    return [name.strip() for name in re.split(r"[,;\t]+" if re.search("[,;\t]", text) else " +", text)]


def _is_header(line: bytes, columns: int) -> bool:
    """Names that we do not know must be refused, not skipped as a title."""
    names = {name.lower() for name in _names(line)}
    return len(names) == columns or {"x", "y"} <= names
