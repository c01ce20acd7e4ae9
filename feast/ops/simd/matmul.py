"""The matrix product inside the kernels, with gathering and scattering of rows built in."""

import numba
from numba import types

from feast.ops.simd.vector import (
    KERNEL_OPTIONS,
    LANES,
    Vector,
    accumulate,
    double_zero,
    inlined,
    load_like,
    zero,
)
from preprocess.arrays import Float32, Int32

_TILE_ROWS = 6  # six rows of two vectors, and their operands, fit the 16 registers of AVX2
_MATRIX, _INDEX = types.Array(types.float32, 2, "A"), types.Array(types.int32, 1, "C")


@inlined
def _add_panel(
    out: Float32,
    out_rows: Int32,
    a: Float32,
    a_rows: Int32,
    a_columns: Int32,
    b: Float32,
    b_rows: Int32,
    column: int,
    blank: Vector,
) -> None:
    """The product's columns from `column` on, as many as `blank` has lanes."""
    last = len(out_rows) - 1
    for i in range(0, len(out_rows), _TILE_ROWS):
        # A ragged tile repeats the last row and drops the surplus sums.
        r0, r1, r2 = _at(a_rows, i, last), _at(a_rows, i + 1, last), _at(a_rows, i + 2, last)
        r3, r4, r5 = _at(a_rows, i + 3, last), _at(a_rows, i + 4, last), _at(a_rows, i + 5, last)
        s0 = s1 = s2 = s3 = s4 = s5 = blank
        for k in range(len(b_rows)):
            right = load_like(b, (b_rows[k], column), blank)
            inner = numba.uint32(a_columns[k])
            s0 += right * a[r0, inner]
            s1 += right * a[r1, inner]
            s2 += right * a[r2, inner]
            s3 += right * a[r3, inner]
            s4 += right * a[r4, inner]
            s5 += right * a[r5, inner]
        sums = (s0, s1, s2, s3, s4, s5)
        for row in range(_TILE_ROWS):
            if i + row <= last:
                accumulate(out, (_at(out_rows, i + row, last), column), sums[row])


@inlined
def _at(rows: Int32, position: int, last: int) -> int:
    """Unsigned, which spares Numba's handling of negative indices."""
    return numba.uint32(rows[numba.uint64(min(position, last))])


# One signature for every layout, so that transposed views do not compile it again.
@numba.njit(
    types.void(_MATRIX, _INDEX, _MATRIX, _INDEX, _INDEX, _MATRIX, _INDEX), cache=True, **KERNEL_OPTIONS
)
def add_product(
    out: Float32, out_rows: Int32, a: Float32, a_rows: Int32, a_columns: Int32, b: Float32, b_rows: Int32
) -> None:
    """out[out_rows] += a[a_rows][:, a_columns] @ b[b_rows].

    `a` may be transposed. The rows of `b` are a whole number of vectors, and those of `out` no shorter.
    """
    paired = b.shape[1] - b.shape[1] % (2 * LANES)
    for column in range(0, paired, 2 * LANES):
        _add_panel(out, out_rows, a, a_rows, a_columns, b, b_rows, column, double_zero())
    if paired < b.shape[1]:
        _add_panel(out, out_rows, a, a_rows, a_columns, b, b_rows, paired, zero())
