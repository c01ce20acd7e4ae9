"""Names for columns that have none: the user's, or a guess from their number and content."""

import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from preprocess.arrays import Array
from preprocess.capture import COLOUR, NORMAL
from preprocess.errors import InputError
from preprocess.formats.columns import INTENSITY, NAME_THEM, XYZ
from preprocess.formats.coordinates import coordinate_columns
from preprocess.formats.point_file import LABEL, are_ids

_log = logging.getLogger(__name__)
_BY_SUFFIX = {".xyzi": (INTENSITY,), ".xyzn": NORMAL, ".xyzrgb": COLOUR}
_MOST_CLASSES = 64
_SAMPLE = 100_000  # rows that a guess looks at
_LEAST_COUNTED = 16  # rows that must count up before a column is taken for their numbers


def given_names(columns: Sequence[str], width: int, path: Path) -> list[str]:
    if len(columns) != width or coordinate_columns(columns) is None:
        raise InputError(f"{path} has {width} columns, which `{' '.join(columns)}` does not fit. {NAME_THEM}")
    return list(columns)


def guess_names(table: Array, path: Path) -> list[str]:
    """Names for the columns of [N, C], N > 0, by the rule in docs/formats.md."""
    names = _guess(table[:: len(table) // _SAMPLE + 1], path.suffix.lower())
    if names is None or (len(names) > len(XYZ) and _counts_rows(table[:_SAMPLE, 0])):
        raise unclear(path, table.shape[1])
    if len(names) > len(XYZ):
        _tell_once(path.parent, " ".join(names))
    return names


def unclear(path: Path, width: int) -> InputError:
    return InputError(f"{path} has {width} unnamed columns, and their meaning is unclear. {NAME_THEM}")


def _guess(sample: Array, suffix: str) -> list[str] | None:
    width = sample.shape[1]
    if suffix in _BY_SUFFIX:
        names = [*XYZ, *_BY_SUFFIX[suffix]]
        if width == len(names):
            return names
        if width == len(names) + 1 and _are_labels(sample[:, -1]):
            return [*names, LABEL]
    # We write our labels after a column that may have been labels already.
    if width in (6, 8, 9, 11) and [_are_classes(one) for one in sample.T[-3:]] == [False, True, True]:
        earlier = _guess(sample[:, :-1], suffix)
        if earlier and earlier[-1] == LABEL:
            return [*earlier[:-1], f"column_{width - 1}", LABEL]
    labelled = width in (5, 8, 10)
    if width in (4, 7) and suffix != ".pts" and _are_classes(sample[:, -1]):
        labelled = True
        if len(sample) < 4 * len(np.unique(sample[:, -1])):
            return None
    if not 3 <= width <= 10 or (labelled and not _are_labels(sample[:, -1])):
        return None
    names = [*XYZ, INTENSITY] if width - labelled in (4, 7) else [*XYZ]
    while len(names) < width - labelled:
        triple = _colour_or_normal(sample[:, len(names) : len(names) + 3].astype(np.float64))
        if triple is None or triple[0] in names:
            return None
        names += triple
    return names + [LABEL] * labelled


def _colour_or_normal(triple: Array) -> tuple[str, ...] | None:
    triple = triple[np.isfinite(triple).all(axis=1)]
    # Normals that could not be estimated are zero or NaN.
    lengths = np.linalg.norm(triple[triple.any(axis=1)], axis=1)
    if len(lengths) and (np.abs(lengths - 1) < 0.01).all():
        return NORMAL
    if len(triple) and triple.min() >= 0 and (triple.max() <= 1 or are_ids(triple)):
        return COLOUR
    return None


def _are_labels(values: Array) -> bool:
    """-1 and NaN mean unlabelled."""
    return are_ids(values[(values != -1) & ~np.isnan(values)])


def _are_classes(values: Array) -> bool:
    return _are_labels(values) and len(np.unique(values[values >= 0])) <= _MOST_CLASSES


def _counts_rows(values: Array) -> bool:
    """Surveyors and pandas put the point's number first, where it would pass for x."""
    return len(values) >= _LEAST_COUNTED and bool((values[1:] == values[:-1] + 1).all())


@cache
def _tell_once(folder: Path, names: str) -> None:
    _log.warning(
        "%s: reading unnamed columns as `%s`. --columns (predict) or dataset.columns names them.",
        folder,
        names,
    )
