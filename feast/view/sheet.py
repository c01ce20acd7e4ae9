"""Captioned pictures, and rows of them as one image."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from feast.view.colours import BACKGROUND, RAMP, Colour, Legend
from preprocess.arrays import UInt8
from preprocess.files import whole_file
from preprocess.images import encode_image

WIDTH = 1800
_GAP, _LINE = 14, 24
_PAPER: Colour = (33, 39, 50)
_INK: Colour = (228, 233, 240)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


@dataclass(frozen=True)
class Panel:
    title: str
    image: UInt8  # RGB, at most as wide as its column
    legend: Legend = field(default_factory=Legend)


def column_width(columns: int) -> int:
    return (WIDTH - _GAP) // columns - _GAP


def in_rows(panels: Sequence[Panel], columns: int) -> list[Sequence[Panel]]:
    return [panels[first : first + columns] for first in range(0, len(panels), columns)]


def compose(title: str, rows: Sequence[Sequence[Panel]]) -> UInt8:
    heading = _blank(2 * _LINE + 4, WIDTH)
    _write(heading, title, _GAP, _LINE + 10, height=22)
    strips = [heading]
    for row in filter(None, rows):
        tiles = [_captioned(panel) for panel in row]
        strip, left = _blank(max(map(len, tiles)) + _GAP, WIDTH), _GAP
        for tile in tiles:
            strip[: len(tile), left : left + tile.shape[1]] = tile
            left += tile.shape[1] + _GAP
        strips.append(strip)
    return np.vstack(strips)


def centred(image: UInt8, width: int) -> UInt8:
    spare = width - image.shape[1]
    padded = cv2.copyMakeBorder(
        image, 0, 0, spare // 2, -(-spare // 2), cv2.BORDER_CONSTANT, value=BACKGROUND
    )
    return np.asarray(padded, np.uint8)


def encoded(image: UInt8, suffix: str) -> bytes:
    # JPEG halves the resolution of colour by default, which smears single points.
    jpeg = [
        cv2.IMWRITE_JPEG_QUALITY,
        85,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    ]
    options = jpeg if suffix == ".jpg" else [cv2.IMWRITE_PNG_COMPRESSION, 3]
    return encode_image(image, suffix, options)


def write_png(path: Path, image: UInt8) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(encoded(image, ".png"))


def _captioned(panel: Panel) -> UInt8:
    width = panel.image.shape[1]
    caption = _blank(_LINE + 4, width)
    _write(caption, panel.title, 0, _LINE - 5, height=16)
    return np.vstack([caption, panel.image, *_legend_lines(panel.legend, width)])


def _legend_lines(legend: Legend, width: int) -> list[UInt8]:
    lines, left, baseline = [], width, _LINE - 5
    if legend.ends:
        lines.append(_blank(_LINE, width))
        left = _write(lines[0], legend.ends[0], 0, baseline) + 8
        lines[0][8:20, left : left + 128] = RAMP[::2]
        left = _write(lines[0], legend.ends[1], left + 136, baseline) + 24
    for name, colour in legend.swatches:
        if left + 18 + _text_width(name) > width:
            lines.append(_blank(_LINE, width))
            left = 0
        lines[-1][8:20, left : left + 12] = colour
        left = _write(lines[-1], name, left + 18, baseline) + 16
    return lines


def _blank(height: int, width: int) -> UInt8:
    return np.full((height, width, 3), _PAPER, np.uint8)


def _text_width(text: str, height: int = 14) -> int:
    return cv2.getTextSize(_printable(text), _FONT, _scale(height), 1)[0][0]


def _write(image: UInt8, text: str, left: int, baseline: int, height: int = 14) -> int:
    """Returns where the text ends."""
    cv2.putText(image, _printable(text), (left, baseline), _FONT, _scale(height), _INK, 1, cv2.LINE_AA)
    return left + _text_width(text, height)


def _scale(height: int) -> float:
    return height / 28


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)
