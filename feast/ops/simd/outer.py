"""The sum of outer products that a weight's gradient is, with gathering of rows built in."""

import numba

from feast.ops.simd.vector import LANES, Vector, accumulate, double_zero, inlined, load_like, subroutine, zero
from preprocess.arrays import Float32, Int32

TILE_ROWS = 8
_PAIRS_AT_ONCE = 96  # so that their rows stay in the L1 cache
_PANEL_ROWS = 8 if LANES == 16 else 4  # of two vectors each; eight need the 32 registers of AVX-512


@subroutine
def add_outer_products(out: Float32, a: Float32, a_rows: Int32, b: Float32, b_rows: Int32) -> None:
    """out += a[a_rows].T @ b[b_rows]. The rows of `a` are whole tiles, and those of `b` whole vectors."""
    paired = b.shape[1] - b.shape[1] % (2 * LANES)
    for start in range(0, len(a_rows), _PAIRS_AT_ONCE):
        left, right = a_rows[start : start + _PAIRS_AT_ONCE], b_rows[start : start + _PAIRS_AT_ONCE]
        for column in range(0, paired, 2 * LANES):
            _add_panel(out, a, left, b, right, column, double_zero())
        for column in range(paired, b.shape[1], LANES):
            _add_panel(out, a, left, b, right, column, zero())


@inlined
def _add_panel(
    out: Float32, a: Float32, a_rows: Int32, b: Float32, b_rows: Int32, column: int, blank: Vector
) -> None:
    for i in range(0, a.shape[1], _PANEL_ROWS):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = blank
        for k in range(len(a_rows)):
            left, right = a[numba.uint32(a_rows[k]), i:], load_like(b, (b_rows[k], column), blank)
            s0 += right * left[0]
            s1 += right * left[1]
            s2 += right * left[2]
            s3 += right * left[3]
            if _PANEL_ROWS == 8:
                s4 += right * left[4]
                s5 += right * left[5]
                s6 += right * left[6]
                s7 += right * left[7]
        for row, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
            if row < _PANEL_ROWS:
                accumulate(out, (i + row, column), total)
