"""The benchmarks' text files: a known number of columns, all numbers."""

import io
import re
from codecs import BOM_UTF8
from pathlib import Path

import numpy as np

from preprocess.arrays import Float32
from preprocess.errors import InputError

_PLAIN = bytes.maketrans(b",\r", b" \n")
NUMBER = re.compile(rb"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_FIRST_LINE = re.compile(rb"\s*([^\n]*)\s*")
_WORD = re.compile(rb"\S")
_MOST_QUOTED = 80


def read_table(content: bytes, path: Path, columns: int) -> Float32:
    """[N, columns], N > 0. Spaces, tabs or commas part the numbers; a title and blank lines are skipped."""
    content = content.removeprefix(BOM_UTF8)
    text = content.translate(_PLAIN)
    start = _first_row(text)
    if not _WORD.search(text, start):
        raise InputError(f"{path} holds no points. Download it again, or remove it.")
    stream = io.BytesIO(text)
    stream.seek(start)
    try:
        table = np.loadtxt(stream, np.float32, comments=None, ndmin=2, encoding="ascii")
    except ValueError:
        table = None
    if table is None or table.shape[1] != columns:
        raise InputError(
            f"{path}, {_first_fault(content, start, columns)}. Mend the line, or download the file again."
        )
    return table


def _first_row(text: bytes) -> int:
    """Where the rows begin. A line that is mostly numbers is a damaged row, and must not pass for a title."""
    match = _FIRST_LINE.match(text)
    assert match is not None
    numeric = [bool(NUMBER.fullmatch(word)) for word in match[1].split()]
    starts_with_number = NUMBER.match(match[1]) and not match[1][:1].isalpha()
    return 0 if starts_with_number or 2 * sum(numeric) > len(numeric) else match.end()


def _first_fault(content: bytes, start: int, columns: int) -> str:
    for number, line in enumerate(content[start:].splitlines(), len(content[:start].splitlines()) + 1):
        words = line.translate(_PLAIN).split()
        if words and (len(words) != columns or not all(map(NUMBER.fullmatch, words))):
            return f"line {number}: {line[:_MOST_QUOTED].decode('latin-1')!a} is not {columns} numbers"
    return f"a line is not {columns} numbers"
