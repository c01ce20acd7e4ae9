"""A cloud of any size or extent, as blocks that fit in memory. Only coordinates decide, never rows."""

from collections.abc import Iterator

import numpy as np

from preprocess.arrays import Array, Bool, Int32

BLOCK_POINTS = 3_000_000
_FEW_POINTS = 20_000
_OVERLAP = 0.02  # share of a block's points that each half takes from across the cut
_STRAY_FACTOR, _STRAY_METRES = 10, 500


def blocks(xyz: Array, rows: Int32, widest: float, window: float = np.inf) -> Iterator[tuple[Int32, Bool]]:
    """Each block's rows, and which of them it labels. `rows` are the finite points.

    No block is wider than `widest`, and only one of few points is wider than `window`.
    """
    while len(rows):
        # Far outliers go apart, so that they change nothing about the rest.
        stray = _strays(xyz, rows)
        yield from _halves(xyz, rows[~stray], np.ones(np.count_nonzero(~stray), bool), widest, window)
        rows = rows[stray]


def _strays(xyz: Array, rows: Int32) -> Bool:
    distances = np.zeros(len(rows), np.float32)
    for axis in range(3):
        values = xyz[rows, axis]
        values -= np.median(values)
        np.maximum(distances, np.abs(values, out=values), out=distances, casting="same_kind")
    return distances > max(_STRAY_FACTOR * float(np.percentile(distances, 99, method="lower")), _STRAY_METRES)


def _halves(xyz: Array, rows: Int32, own: Bool, widest: float, window: float) -> Iterator[tuple[Int32, Bool]]:
    if not own.any():
        return
    extents = [np.ptp(xyz[rows, axis]) for axis in range(3)]
    fits = len(rows) <= BLOCK_POINTS and (max(extents) <= window or len(rows) <= _FEW_POINTS)
    if max(extents) == 0 or (fits and max(extents) <= widest):
        yield rows, own
        return
    values = xyz[rows, int(np.argmax(extents))]
    low, cut, high = np.quantile(values, [0.5 - _OVERLAP, 0.5, 0.5 + _OVERLAP])
    if max(extents) > widest or low == values.min() or high == values.max():
        low = cut = high = values.min() / 2 + values.max() / 2
    below = values <= cut if cut < values.max() else values < cut
    sides = [(below | (values < high), below), (~below | (values > low), ~below)]
    del values
    for taken, labelled in sides:
        yield from _halves(xyz, rows[taken], (own & labelled)[taken], widest, window)
