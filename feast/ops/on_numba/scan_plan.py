"""Cuts packed sequences into chunks that fit a core's cache, and into runs that threads take."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from preprocess.arrays import Float32, Int64

CHUNK_ROWS = 64  # backward keeps one state for this many rows
_RUN_ROWS = 2048  # a shorter run would not repay its own buffers and weight gradients


class Run(NamedTuple):
    """Whole sequences that one thread scans in turn."""

    rows: Int64  # [length] the rows of the data, in the order visited
    chunks: Int64  # [chunks, 3] start and stop within `rows`, and the start of the chunk's sequence


def plan_runs(rows: Int64, offsets: Int64, *, reverse: bool) -> list[Run]:
    """Runs that share no row, longest first. They, and so the results, ignore the thread count."""
    if not len(rows):
        return []
    offsets = np.unique(offsets)
    lowest = np.minimum.accumulate(np.minimum.reduceat(rows, offsets[:-1])[::-1])[::-1]
    highest = np.maximum.accumulate(np.maximum.reduceat(rows, offsets[:-1]))
    cuts = [0]
    for cut in np.flatnonzero(highest[:-1] < lowest[1:]) + 1:
        if offsets[cut] - offsets[cuts[-1]] >= _RUN_ROWS:
            cuts.append(int(cut))
    runs = []
    for first, last in pairwise([*cuts, len(offsets) - 1]):
        visited, bounds = rows[offsets[first] : offsets[last]], offsets[first : last + 1] - offsets[first]
        if reverse:
            visited, bounds = visited[::-1].copy(), len(visited) - bounds[::-1]
        runs.append(Run(visited, _chunks(bounds)))
    return sorted(runs, key=lambda run: -len(run.rows))


def most_chunks(length: int, sequences: int) -> int:
    return length // CHUNK_ROWS + sequences


def split_by_run(states: Float32, runs: list[Run]) -> list[Float32]:
    """Each run's part of an array that has an entry for each chunk."""
    bounds = accumulate((len(run.chunks) for run in runs), initial=0)
    return [states[start:stop] for start, stop in pairwise(bounds)]


def _chunks(offsets: Int64) -> Int64:
    counts = -(-np.diff(offsets) // CHUNK_ROWS)
    origins, ends = np.repeat(offsets[:-1], counts), np.repeat(offsets[1:], counts)
    starts = origins + CHUNK_ROWS * (np.arange(len(origins)) - np.repeat(counts.cumsum() - counts, counts))
    return np.stack([starts, np.minimum(starts + CHUNK_ROWS, ends), origins], axis=1)
