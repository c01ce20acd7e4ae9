"""What a file's columns mean: by their names or, where they have none, by their number and content."""

import logging
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from preprocess.arrays import Array
from preprocess.datasets.base import COLOUR, NORMAL
from preprocess.errors import InputError
from preprocess.formats.point_file import LABEL, are_ids

_log = logging.getLogger(__name__)
XYZ, INTENSITY = ("x", "y", "z"), "intensity"
# Where a file has several spellings of one field, the earliest here wins.
_SPELLINGS = {
    "x": ("x", "easting"),
    "y": ("y", "northing"),
    "z": ("z", "elevation"),
    INTENSITY: (INTENSITY, "remission", "reflectance", "reflectivity", "i"),
    **{name: (name, name[0], f"diffuse_{name}") for name in COLOUR},
    **{name: (name, f"n{name[-1]}", f"normal{name[-1]}") for name in NORMAL},
    LABEL: (LABEL, "labels", "class", "classification", "class_id", "semantic", "semantic_label"),
}
_MOST_CLASSES = 64
_SAMPLE = 100_000  # rows that a guess looks at
_NAME_THEM = "Name the columns: a first line such as `x y z intensity label`, or a structured .npy array."


def canonical_names(names: Sequence[str], path: Path) -> list[str]:
    """Lower case, without CloudCompare's prefix or a unit in brackets, and in our spelling if known."""
    plain = [re.sub(r"^scalar_|\s*[(\[].*", "", name.strip().lower()).replace(" ", "_") for name in names]
    if len(set(plain)) < len(plain):
        raise InputError(f"{path} has two fields of one name among {', '.join(names)}. Rename one.")
    for canonical, spellings in _SPELLINGS.items():
        if found := [spelling for spelling in spellings if spelling in plain]:
            plain[plain.index(found[0])] = canonical
    return plain


def label_column(names: Sequence[str], path: Path) -> int | None:
    canonical = canonical_names(names, path)
    return canonical.index(LABEL) if LABEL in canonical else None


def xyz_and_fields(columns: Mapping[str, Array], path: Path) -> tuple[Array, dict[str, Array]]:
    fields = canonical_fields(columns, path)
    if not set(XYZ) <= set(fields):
        raise InputError(f"{path} has the fields {', '.join(columns)}. Name its coordinates x, y and z.")
    axes = [fields.pop(axis) for axis in XYZ]
    return np.stack(axes, axis=1, dtype=np.result_type(np.float32, *axes)), fields


def canonical_fields(columns: Mapping[str, Array], path: Path) -> dict[str, Array]:
    fields = dict(zip(canonical_names(list(columns), path), columns.values(), strict=True))
    if set(COLOUR) <= set(fields):
        full = _full_colour([fields[name] for name in COLOUR], path)
        fields |= {name: np.divide(fields[name], full, dtype=np.float32) for name in COLOUR}
    return fields


def columns_of(records: Array) -> dict[str, Array]:
    """The fields of a structured array that hold one number for each point."""
    columns = {name: records[name] for name in records.dtype.names or ()}
    return {name: one for name, one in columns.items() if one.ndim == 1 and one.dtype.kind in "biuf"}


def with_labels(records: Array, labels: Array, largest: int, path: Path) -> Array:
    """A structured array's copy. The label field keeps its name, and its type if `largest` fits."""
    types = {name: records.dtype[name] for name in records.dtype.names or ()}
    column = label_column(list(types), path)
    label = LABEL if column is None else list(types)[column]
    types[label] = label_type(types.get(label), largest)
    labelled = np.empty(len(records), list(types.items()))
    for name in types:
        labelled[name] = labels if name == label else records[name]
    return labelled


def label_type(former: np.dtype | None, largest: int) -> np.dtype:
    """PCL reads only uint32 labels."""
    if former is None:
        return np.dtype(np.uint32)
    fits = largest <= np.iinfo(former).max if former.kind in "iu" else np.can_cast(np.uint16, former)
    return former if fits else np.dtype(np.uint32)


def guess_names(table: Array, path: Path) -> list[str]:
    """Names for the columns of [N, C], by the rule in docs/own-data.md."""
    width, sample = table.shape[1], table[:: len(table) // _SAMPLE + 1]
    unclear = InputError(f"{path} has {width} unnamed columns, and their meaning is unclear. {_NAME_THEM}")
    labelled = width in (5, 8, 10)
    if width in (4, 7) and path.suffix.lower() != ".pts" and are_ids(sample[:, -1]):
        distinct = len(np.unique(sample[:, -1]))
        labelled = distinct <= _MOST_CLASSES
        if labelled and len(sample) < 4 * distinct:
            raise unclear
    if not 3 <= width <= 10 or (labelled and not are_ids(sample[:, -1])):
        raise unclear
    names = [*XYZ, INTENSITY] if width - labelled in (4, 7) else [*XYZ]
    while len(names) < width - labelled:
        triple = sample[:, len(names) : len(names) + 3].astype(np.float64)
        lengths = np.linalg.norm(triple, axis=1)
        if triple.min() >= 0 and (triple.max() <= 1 or are_ids(triple)) and not _are_units(lengths):
            names += COLOUR
        elif _are_units(lengths):
            names += NORMAL
        else:
            raise unclear
    if len(set(names)) < len(names):
        raise unclear
    names += [LABEL] * labelled
    if width > 3:
        _tell_once(path.parent, " ".join(names))
    return names


def _are_units(lengths: Array) -> bool:
    """Normals that could not be estimated are zero or NaN."""
    known = lengths[lengths > 0]
    return bool(len(known) and (np.abs(known - 1) < 0.01).all())


@cache
def _tell_once(folder: Path, names: str) -> None:
    _log.warning("%s: reading unnamed columns as `%s`. If that is wrong, name them.", folder, names)


def _full_colour(channels: Sequence[Array], path: Path) -> int:
    """Many writers put 8-bit values into wider types, so the values decide."""
    low = min(np.fmin.reduce(channel) for channel in channels)
    high = max(np.fmax.reduce(channel) for channel in channels)
    if low < 0 or high > 65535:
        raise InputError(f"{path} has colours from {low} to {high}. Scale them to 0-1, 0-255 or 0-65535.")
    return 65535 if high > 255 else 255 if high > 1 or channels[0].dtype.kind != "f" else 1
