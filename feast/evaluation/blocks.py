"""A cloud of any size or extent, as blocks that fit in memory. Only coordinates decide, never rows."""

from collections.abc import Iterator

import numpy as np

from preprocess.arrays import Array, Bool, Int32
from preprocess.geometry.voxels import CELL_LIMIT

BLOCK_POINTS = 3_000_000
_FEW_POINTS = 2000
_OVERLAP = 0.02  # share of a block's points that each half takes from across the cut
_MARGIN = 0.08  # the same, for a block that is too wide, as a share of the window
_STRAY_FACTOR, _STRAY_METRES = 10, 500


def blocks(xyz: Array, rows: Int32, widest: float, window: float = np.inf) -> Iterator[tuple[Int32, Bool]]:
    """Each block's rows, and which of them it labels. `rows` are the finite points.

    No block is wider than `widest`, and only one of few points is wider than `window`.
    """
    for group in _groups(xyz, rows):
        yield from _halves(xyz, group, np.ones(len(group), bool), widest, window)


def block_groups(xyz: Array, rows: Int32, widest: float) -> Iterator[list[Int32]]:
    """The rows that each block labels, for blocks that choose their own margins within their group."""
    for group in _groups(xyz, rows):
        yield [taken[own] for taken, own in _halves(xyz, group, np.ones(len(group), bool), widest, np.inf)]


def widest_block(voxel: float) -> float:
    return CELL_LIMIT * voxel / 4


def _groups(xyz: Array, rows: Int32) -> Iterator[Int32]:
    """Far outliers go apart, so that they change nothing about the rest."""
    while len(rows):
        stray = _strays(xyz, rows)
        yield rows[~stray]
        rows = rows[stray]


def _extents(xyz: Array, rows: Int32) -> list[float]:
    return [np.ptp(xyz[rows, axis]) for axis in range(3)]


def _strays(xyz: Array, rows: Int32) -> Bool:
    if max(_extents(xyz, rows)) <= _STRAY_METRES:  # which spares the medians
        return np.zeros(len(rows), bool)
    distances = np.zeros(len(rows), np.float32)
    for axis in range(3):
        values = xyz[rows, axis]
        values -= np.median(values)
        np.maximum(distances, np.abs(values, out=values), out=distances, casting="same_kind")
    return distances > max(_STRAY_FACTOR * float(np.percentile(distances, 90, method="lower")), _STRAY_METRES)


def _halves(xyz: Array, rows: Int32, own: Bool, widest: float, window: float) -> Iterator[tuple[Int32, Bool]]:
    if not own.any():
        return
    extents = _extents(xyz, rows)
    axis, span = _widest_span(xyz, rows) if max(extents) > window and len(rows) > _FEW_POINTS else (0, (0, 0))
    too_wide = span[1] - span[0] > window
    if max(extents) == 0 or (len(rows) <= BLOCK_POINTS and max(extents) <= widest and not too_wide):
        yield rows, own
        return
    values = xyz[rows, axis if too_wide else int(np.argmax(extents))]
    if too_wide:
        low, cut, high = np.mean(span) + _MARGIN * window * np.arange(-1, 2)
    else:
        low, cut, high = np.quantile(values, [0.5 - _OVERLAP, 0.5, 0.5 + _OVERLAP])
        if max(extents) > widest or low == values.min() or high == values.max():
            low = cut = high = values.min() / 2 + values.max() / 2
    below = values <= cut if cut < values.max() else values < cut
    sides = [(below | (values < high), below), (~below | (values > low), ~below)]
    del values
    for taken, labelled in sides:
        yield from _halves(xyz, rows[taken], (own & labelled)[taken], widest, window)


def _widest_span(xyz: Array, rows: Int32) -> tuple[int, tuple[float, float]]:
    """Along x or y, without the outermost points, as ingest centres a room."""
    spans = [np.percentile(xyz[rows, axis], [0.5, 99.5]).tolist() for axis in range(2)]
    axis = int(np.ptp(spans, axis=1).argmax())
    return axis, (spans[axis][0], spans[axis][1])
