"""Space-filling curves over integer cells. Permute the columns of `cells` for another axis order."""

from typing import Literal

import numpy as np
from numba import njit, uint64

from preprocess.arrays import Array, Int32, Int64
from preprocess.geometry.sorting import sorted_with_rows

Curve = Literal["z", "hilbert", "serpentine"]

BITS_PER_AXIS = 21  # three of them fill an int64 without its sign


def z_order_keys(cells: Array) -> Int64:
    """Interleave the bits of cells [N, 3] in [0, 2**21), x highest: `key >> 3` is the key of `cell >> 1`."""
    return _interleave(_checked_columns(cells))


def z_order_cells(keys: Int64) -> Int32:
    """The cells [N, 3] whose Z-order keys these are."""
    return _deinterleave(np.ascontiguousarray(keys, dtype=np.int64))


def hilbert_keys(cells: Array) -> Int64:
    """Position of cells [N, 3] in [0, 2**21) along the Hilbert curve of the least cube that holds them."""
    columns = _checked_columns(cells)
    return _interleave(_hilbert_transpose(columns, int(columns.max(initial=0)).bit_length()))


def serpentine_keys(cells: Array) -> Int64:
    """Position of cells [N, 3] in [0, 2**21) along the serpentine through their box, x the fastest axis."""
    return _serpentine(_checked_columns(cells))


def curve_order(cells: Array, curve: Curve) -> Int32:
    """Indices that sort signed cells [N, 3] along a curve; equal cells keep their order."""
    keys_along = {"z": z_order_keys, "hilbert": hilbert_keys, "serpentine": serpentine_keys}
    if curve not in keys_along:
        raise ValueError(f"unknown curve {curve!r}; choose from {', '.join(keys_along)}")
    if len(cells) == 0:
        return np.empty(0, np.int32)
    columns = np.array(cells.T, np.promote_types(cells.dtype, np.int64), order="C")
    columns -= columns.min(axis=1, keepdims=True)
    return sorted_with_rows(keys_along[curve](columns.T))[1]


def _checked_columns(cells: Array) -> Int32:
    """[3, N], the layout in which loops over cells vectorise."""
    if cells.ndim != 2 or cells.shape[1] != 3 or cells.dtype.kind not in "iu":
        raise ValueError(f"cells must be integers of shape [N, 3], not {cells.dtype} {cells.shape}")
    if cells.size and (cells.min() < 0 or cells.max() >= 1 << BITS_PER_AXIS):
        raise ValueError(f"cells must lie in [0, 2**{BITS_PER_AXIS}), not {cells.min()} to {cells.max()}")
    return np.ascontiguousarray(cells.T, dtype=np.int32)


@njit(cache=True, nogil=True)
def _serpentine(columns: Int32) -> Int64:
    x, y, z = columns[0], columns[1], columns[2]
    keys = np.empty(len(x), np.int64)
    if len(x):
        row_length, rows = int(x.max()) + 1, int(y.max()) + 1
        for i in range(len(x)):
            keys[i] = _snake(_snake(x[i], y[i], row_length), z[i], row_length * rows)
    return keys


@njit(cache=True, nogil=True)
def _snake(along: int, row: int, row_length: int) -> int:
    return row * row_length + (row_length - 1 - along if row & 1 else along)


@njit(cache=True, nogil=True)
def _spread_bits(value: int) -> int:
    value = (value | value << 32) & 0x001F00000000FFFF
    value = (value | value << 16) & 0x001F0000FF0000FF
    value = (value | value << 8) & 0x100F00F00F00F00F
    value = (value | value << 4) & 0x10C30C30C30C30C3
    return (value | value << 2) & 0x1249249249249249


@njit(cache=True, nogil=True)
def _gather_bits(value: int) -> int:
    value &= 0x1249249249249249
    value = (value | value >> 2) & 0x10C30C30C30C30C3
    value = (value | value >> 4) & 0x100F00F00F00F00F
    value = (value | value >> 8) & 0x001F0000FF0000FF
    value = (value | value >> 16) & 0x001F00000000FFFF
    return (value | value >> 32) & 0x1FFFFF


@njit(cache=True, nogil=True)
def _interleave(columns: Int32) -> Int64:
    x, y, z = columns[0], columns[1], columns[2]
    keys = np.empty(len(x), np.int64)
    for i in range(len(x)):
        keys[i] = _spread_bits(x[i]) << 2 | _spread_bits(y[i]) << 1 | _spread_bits(z[i])
    return keys


@njit(cache=True, nogil=True)
def _deinterleave(keys: Int64) -> Int32:
    cells = np.empty(3 * len(keys), np.int32)
    for i in range(len(keys)):
        key = keys[i]
        for axis in range(3):
            cells[uint64(3 * i + axis)] = _gather_bits(key >> (2 - axis))
    return cells.reshape(-1, 3)


@njit(cache=True, nogil=True)
def _hilbert_transpose(columns: Int32, bits: int) -> Int32:
    """Skilling's transform: three words a cell whose interleaved bits are its Hilbert key."""
    words = np.empty_like(columns)
    for i in range(columns.shape[1]):
        x, y, z = columns[0, i], columns[1, i], columns[2, i]
        for bit in range(bits - 1, 0, -1):
            x, _ = _reflect_or_exchange(x, x, bit)
            x, y = _reflect_or_exchange(x, y, bit)
            x, z = _reflect_or_exchange(x, z, bit)
        y ^= x
        z ^= y
        parity = z >> 1
        for shift in (1, 2, 4, 8, 16):
            parity ^= parity >> shift
        words[0, i], words[1, i], words[2, i] = x ^ parity, y ^ parity, z ^ parity
    return words


@njit(cache=True, nogil=True)
def _reflect_or_exchange(first: int, other: int, bit: int) -> tuple[int, int]:
    """Below `bit`: invert `first` where `other` has that bit set, else exchange the two."""
    low = (1 << bit) - 1
    reflect = -(other >> bit & 1)
    exchange = (first ^ other) & low & ~reflect
    return first ^ exchange ^ (low & reflect), other ^ exchange
