"""A radix sort. NumPy's own is as quick on some CPUs, but its AVX-512 code is five times slower on Zen 4."""

import numpy as np
from numba import njit, uint64

from preprocess.arrays import Int32, Int64

_WIDEST_DIGIT = 12  # bits; the counters of one digit stay in the L1 cache


@njit(cache=True, nogil=True)
def sorted_with_rows(keys: Int64) -> tuple[Int64, Int32]:
    """Non-negative keys in ascending order, and the row that each came from. Equal keys keep their order."""
    bits = _bit_length(int(keys.max())) if len(keys) else 1
    passes = -(-bits // min(_bit_length(len(keys)), _WIDEST_DIGIT))
    width = -(-bits // passes)
    mask = (1 << width) - 1
    keys, rows = keys.copy(), np.arange(len(keys), dtype=np.int32)
    next_keys, next_rows = np.empty_like(keys), np.empty_like(rows)
    for shift in range(0, bits, width):
        places = np.zeros(mask + 2, np.uint32)
        for key in keys:
            places[uint64((key >> shift & mask) + 1)] += 1
        for digit in range(mask):
            places[uint64(digit + 1)] += places[uint64(digit)]
        for slot, key in enumerate(keys):
            digit = uint64(key >> shift & mask)
            place = places[digit]
            places[digit] = place + 1
            next_keys[place], next_rows[place] = key, rows[uint64(slot)]
        keys, rows, next_keys, next_rows = next_keys, next_rows, keys, rows
    return keys, rows


@njit(cache=True, nogil=True)
def _bit_length(value: int) -> int:
    """At least 1."""
    bits = 1
    while value >> bits:
        bits += 1
    return bits
