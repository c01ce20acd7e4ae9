"""A text file as bytes with one row a line, and the way back."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from dataclasses import dataclass
from pathlib import Path

from preprocess.formats.text_rows import FOLDED

_WIDE_ENCODINGS = {BOM_UTF16_LE: "utf-16-le", BOM_UTF16_BE: "utf-16-be"}
_FOLD, _UNFOLD = bytes.maketrans(b"\n\r", FOLDED), bytes.maketrans(FOLDED, b"\n\r")
_PLAIN = bytes(set(range(256)) - set(b'"\r\n'))
_QUOTED_CELL = re.compile(rb'(?<![^,;|\t\r\n])"(?:[^"]|"")*+"(?![^,;|\t\r\n])')


@dataclass(frozen=True)
class TextSource:
    content: bytes
    encoding: str | None  # of UTF-16; the others write numbers as ASCII does, and need no decoding
    is_folded: bool  # line breaks within quoted cells are replaced

    def restored(self, lines: bytes) -> bytes:
        lines = lines.translate(_UNFOLD) if self.is_folded else lines
        return lines.decode().encode(self.encoding) if self.encoding else lines


def read_source(path: Path) -> TextSource:
    content = path.read_bytes()
    if encoding := _WIDE_ENCODINGS.get(content[:2]):
        content = content.decode(encoding, errors="replace").encode()
    is_folded = b'"' in content and _has_open_quote(content) and not any(mark in content for mark in FOLDED)
    if is_folded:
        content = _QUOTED_CELL.sub(lambda cell: cell[0].translate(_FOLD), content)
    return TextSource(content, encoding, is_folded)


def _has_open_quote(content: bytes) -> bool:
    return b'"' in content.translate(None, _PLAIN).replace(b'""', b"")
