"""Binary records of one size, as LAS, PLY, PCD and structured arrays have them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from preprocess.arrays import Array, UInt8

NEW_LABEL = np.dtype(np.uint32)  # PCL reads no other


class Splice(NamedTuple):
    """Values [N] in place of each record's bytes from `start` to `stop`. Without values, those just go."""

    start: int
    stop: int
    values: Array | None = None


def columns_of(records: Array, names: Sequence[str]) -> list[tuple[str, Array]]:
    """The numbers of a structured array, under these names. A field of several gives NAME_0, NAME_1, ..."""
    columns = []
    for name, field in zip(names, records.dtype.names or (), strict=True):
        values = records[field]
        if values.dtype.kind in "biuf" and values.ndim == 1:
            columns.append((name, values))
        elif values.dtype.kind in "biuf" and values.ndim == 2:
            columns += [(f"{name}_{number}", one) for number, one in enumerate(values.T)]
    return columns


def holds(dtype: np.dtype, largest: int) -> bool:
    """Whether every id up to `largest` is a value of this type."""
    if dtype.kind == "f":
        return int(largest) <= 2 ** (np.finfo(dtype).nmant + 1)
    return dtype.kind in "iu" and int(largest) <= np.iinfo(dtype).max


def column_splices(
    places: Sequence[int], column: int | None, dropped: Collection[int], labels: Array, added: Sequence[Array]
) -> list[Splice]:
    """`places` says where each column starts and the last ends. Labels without a `column` get a new one."""
    end = places[-1]
    label = Splice(end, end, labels) if column is None else Splice(places[column], places[column + 1], labels)
    gone = [Splice(places[one], places[one + 1]) for one in dropped]
    return [label, *gone, *(Splice(end, end, values) for values in added)]


def spliced(records: UInt8, splices: Sequence[Splice], rows: slice) -> UInt8:
    """Records [n, size], which are these rows of the file. Splices at one place keep their order."""
    parts, done = [], 0
    for start, stop, values in sorted(splices, key=lambda one: one[:2]):
        parts.append(records[:, done:start])
        if values is not None:
            parts.append(np.ascontiguousarray(values[rows]).view(np.uint8).reshape(len(records), -1))
        done = stop
    return np.hstack([*parts, records[:, done:]])
