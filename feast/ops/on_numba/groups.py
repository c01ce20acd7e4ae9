"""The neighbourhood operators on the CPU, each one pass with no [n, k, C] array in between.

They wait on memory rather than arithmetic, and their gradients scatter, so they run on one thread.
"""

from typing import Any

import torch
from torch import Tensor

from feast.ops.simd.buffers import as_array, pad_columns, whole_vectors
from feast.ops.simd.vector import LANES, accumulate, kernel, load, store, where_less, zero
from preprocess.arrays import Float32, Int64


def group_spread(rows: Tensor, groups: Tensor, centres: Tensor) -> Tensor:
    return _run(_spread, groups, [rows, centres], [len(groups)])[0]


def group_spread_backward(d_out: Tensor, rows: Tensor, groups: Tensor, centres: Tensor) -> list[Tensor]:
    return _run(_spread_backward, groups, [rows, centres, d_out], [len(rows), len(centres)], torch.zeros)


def group_max(rows: Tensor, groups: Tensor) -> list[Tensor]:
    return _run(_max, groups, [rows], [len(groups)] * 2)


def group_max_states(sizes: dict[str, int]) -> int:
    return sizes["n"] * sizes["C"]


def group_max_backward(d_out: Tensor, winners: Tensor, rows: Tensor, groups: Tensor) -> list[Tensor]:
    return _run(_max_backward, groups, [winners.view_as(d_out), d_out], [len(rows)], torch.zeros)


def _run(
    work: Any, groups: Tensor, inputs: list[Tensor], lengths: list[int], new: Any = torch.empty
) -> list[Tensor]:
    """Call a kernel on rows of whole vectors, and return the outputs that it fills, of those lengths."""
    width = inputs[0].shape[1]
    outputs = [new(length, whole_vectors(width), dtype=torch.float32, device="cpu") for length in lengths]
    work(*map(as_array, (groups, *map(pad_columns, inputs), *outputs)))
    return [output[:, :width] for output in outputs]


@kernel
def _spread(groups: Int64, rows: Float32, centres: Float32, out: Float32) -> None:
    count, k = groups.shape
    for i in range(count):
        for c in range(0, rows.shape[1], LANES):
            total = zero()
            for j in range(k):
                difference = load(rows, (groups[i, j], c)) - load(centres, (i, c))
                total += difference * difference
            store(out, (i, c), total / k)


@kernel
def _spread_backward(
    groups: Int64, rows: Float32, centres: Float32, d_out: Float32, d_rows: Float32, d_centres: Float32
) -> None:
    count, k = groups.shape
    for i in range(count):
        for c in range(0, rows.shape[1], LANES):
            total, scale = zero(), load(d_out, (i, c)) * (2 / k)
            for j in range(k):
                gradient = (load(rows, (groups[i, j], c)) - load(centres, (i, c))) * scale
                accumulate(d_rows, (groups[i, j], c), gradient)
                total = total - gradient
            store(d_centres, (i, c), total)


@kernel
def _max(groups: Int64, rows: Float32, out: Float32, winners: Float32) -> None:
    """`winners` holds the column j of each maximum."""
    count, k = groups.shape
    for i in range(count):
        for c in range(0, rows.shape[1], LANES):
            best, winner, nans = load(rows, (groups[i, 0], c)), zero(), zero()
            for j in range(1, k):
                value = load(rows, (groups[i, j], c))
                winner = where_less(best, value, j, winner)
                best = where_less(best, value, value, best)
                nans += value * 0  # a comparison alone would hide a diverged run
            store(out, (i, c), best + nans)
            store(winners, (i, c), winner)


@kernel
def _max_backward(groups: Int64, winners: Float32, d_out: Float32, d_rows: Float32) -> None:
    for i in range(len(groups)):
        for c in range(d_rows.shape[1]):
            d_rows[groups[i, int(winners[i, c])], c] += d_out[i, c]
