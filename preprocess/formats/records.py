"""Binary records of one size, as LAS, PLY, PCD and structured arrays have them."""

from collections.abc import Sequence

import numpy as np

from preprocess.arrays import Array, UInt8

NEW_LABEL = np.dtype(np.uint32)  # PCL reads no other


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


def spliced(rows: UInt8, start: int, stop: int, values: Array) -> UInt8:
    """Records [N, size], with these values [N] in place of their bytes from `start` to `stop`."""
    return np.hstack([rows[:, :start], values.view(np.uint8).reshape(len(rows), -1), rows[:, stop:]])
