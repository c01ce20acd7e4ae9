"""One name for one thing: the usual spellings of a file's fields."""

import re
from collections.abc import Sequence
from pathlib import Path

from preprocess.capture import COLOUR, NORMAL
from preprocess.errors import InputError
from preprocess.formats.point_file import LABEL

XYZ, INTENSITY, NIR = ("x", "y", "z"), "intensity", "nir"
RETURNS = ("return_number", "number_of_returns")
SKIPPED = ("", "_")  # names of columns that are no field
NAME_THEM = (
    "Name every column, as `x y z intensity label`: with --columns (predict), dataset.columns (config), "
    "or in the file."
)
# In letters and digits alone. Where a file has several spellings of one field, the earliest here wins.
_SPELLINGS = {
    INTENSITY: (INTENSITY, "intensities", "remission", "reflectance", "reflectivity", "strength", "i"),
    NIR: (NIR, "nearinfrared", "infrared"),
    **{
        name: (name, name[0], f"diffuse{name}", f"color{name}", f"color{name[0]}", f"{name[0]}f")
        for name in COLOUR
    },
    **{name: (f"normal{name[-1]}", f"n{name[-1]}") for name in NORMAL},
    **{name: (name.replace("_", ""),) for name in (*RETURNS, "gps_time")},
    LABEL: (LABEL, "labels", "class", "classification", "classid", "semantic", "semanticlabel"),
}
KNOWN = frozenset(_SPELLINGS)
_ALL_SPELLINGS = {spelling for spellings in _SPELLINGS.values() for spelling in spellings}


def canonical_names(names: Sequence[str], path: Path) -> list[str]:
    """Lower case, without CloudCompare's prefix or a unit in brackets, and in our spelling if known.

    Of names that then clash, the first stays and the others are numbered: `intensity`, `intensity_2`.
    """
    plain = numbered([plain_name(name) for name in names])
    letters = [_letters(name) for name in plain]
    for canonical, spellings in _SPELLINGS.items():
        if found := [letters.index(spelling) for spelling in spellings if spelling in letters]:
            column = plain.index(canonical) if canonical in plain else found[0]
            if names.count(names[column]) > 1:
                raise InputError(f"{path} has two fields named {names[column]}. Rename one.")
            plain[column] = canonical
    return plain


def plain_name(name: str) -> str:
    """A number in brackets is no unit: it tells `Planarity (0.5)` from `Planarity (1)`."""
    name = re.sub(r"\s+", "_", name.strip().lower()).removeprefix("scalar_")
    stem, bracket = re.split(r"_*(?=[(\[])|$", name, maxsplit=1)
    return name if bracket[1:2].isdigit() and _letters(stem) not in _ALL_SPELLINGS else stem


def numbered(names: Sequence[str]) -> list[str]:
    distinct: list[str] = []
    taken = set(names)
    for name in names:
        candidate, number = name, 1
        if name in distinct and name not in SKIPPED:
            while candidate in taken:
                number += 1
                candidate = f"{name}_{number}"
            taken.add(candidate)
        distinct.append(candidate)
    return distinct


def label_column(names: Sequence[str], path: Path) -> int | None:
    canonical = canonical_names(names, path)
    return canonical.index(LABEL) if LABEL in canonical else None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)
