"""Values as colours, each set with its legend. Colours are RGB and meant for a dark ground."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from preprocess.arrays import Array, UInt8
from preprocess.capture import IGNORED

Colour = tuple[int, int, int]

BACKGROUND: Colour = (17, 21, 28)
DIM: Colour = (58, 64, 76)
GREY: Colour = (132, 142, 156)
RED: Colour = (255, 64, 64)
MAGENTA: Colour = (255, 60, 255)
GREEN: Colour = (70, 220, 130)
BLUE: Colour = (70, 160, 255)
ORANGE: Colour = (255, 165, 50)
# Turbo without its ends, which vanish on a dark ground
RAMP = cv2.applyColorMap(np.linspace([24], [236], 256).astype(np.uint8), cv2.COLORMAP_TURBO)[:, 0, ::-1]
_CLASSES = bytes.fromhex(
    "4696ff ff4d6d 8f7fc4 f79ae0 f2c94c f2803c 2fa84f a8683c a5dc78 4fe3e3 "
    "d23cd2 fff5b0 c9b38c 1f9e9e 7a4dff ffb3a0 b4d2ff 9a9a20 f0f0f0 b03050"
)


@dataclass(frozen=True)
class Legend:
    swatches: Sequence[tuple[str, Colour]] = ()
    ends: tuple[str, str] | None = None  # what the two ends of RAMP stand for


@dataclass(frozen=True)
class Colouring:
    title: str
    values: Array  # [N] what the colours stand for
    rgb: UInt8  # [N, 3]
    legend: Legend
    places: Array | None = None  # [N] among the legend's swatches, where it has any


def class_colour(number: int) -> Colour:
    red, green, blue = _CLASSES[3 * number : 3 * number + 3] or (
        round(255 * part) for part in colorsys.hsv_to_rgb(number * 0.381966 % 1, 0.35 + number % 3 / 4, 0.95)
    )
    return red, green, blue


def by_category(title: str, values: Array, categories: dict[int, tuple[str, Colour]]) -> Colouring:
    """The legend names only the categories that occur."""
    occurring = set(np.unique(values).tolist())
    present = np.array([value for value in categories if value in occurring])
    swatches, ascending = [categories[value] for value in present.tolist()], np.argsort(present)
    places = ascending[np.searchsorted(present[ascending], values)]
    palette = np.array([colour for _, colour in swatches], np.uint8)
    return Colouring(title, values, palette[places], Legend(swatches), places)


def by_class(title: str, classes: Array, names: Sequence[str]) -> Colouring:
    categories = {number: (name, class_colour(number)) for number, name in enumerate(names)}
    return by_category(title, classes, categories | {IGNORED: ("no label", DIM)})


ERRORS = {0: ("right", GREY), 1: ("wrong", RED), IGNORED: ("not scored", DIM)}


def by_error(truth: Array, predicted: Array, rows: Array | slice = slice(None)) -> Colouring:
    """It colours `rows`, but its title counts every point."""
    scored, wrong = truth >= 0, truth != predicted
    labelled = np.count_nonzero(scored)
    share = f": {np.count_nonzero(wrong & scored) / labelled:.1%} of the labelled points" if labelled else ""
    return by_category(f"Errors{share}", np.where(scored[rows], wrong[rows], IGNORED), ERRORS)


def by_share(title: str, shares: Array) -> Colouring:
    return Colouring(title, shares, _ramp(shares), Legend(ends=("0%", "100%")))


def by_value(title: str, values: Array, unit: str = "", *, log: bool = False) -> Colouring:
    """The ramp spans the 1st to the 99th percentile, so that a stray point does not flatten it."""
    limits = np.percentile(values, [1, 99]) if len(values) else np.zeros(2)
    first, last = (f"{limit:.4g} {unit}".strip() for limit in limits)
    scaled, (low, high) = (np.log(np.maximum(each, 1e-3)) if log else each for each in (values, limits))
    legend = Legend(ends=(first, last + " (log scale)" * log))
    return Colouring(title, values, _ramp((scaled - low) / (high - low or 1)), legend)


def by_rank(title: str, ranks: Array) -> Colouring:
    return Colouring(title, ranks, _ramp(ranks / max(ranks.max(), 1)), Legend(ends=("first", "last")))


def by_group(title: str, groups: Array) -> Colouring:
    """Arbitrary colours that tell neighbouring groups apart."""
    palette = np.random.default_rng(0).integers(60, 256, (groups.max() + 1, 3), np.uint8)
    return Colouring(title, groups, palette[groups], Legend())


def _ramp(shares: Array) -> UInt8:
    return RAMP[np.rint(255 * shares.clip(0, 1)).astype(np.uint8)].astype(np.uint8, copy=False)
