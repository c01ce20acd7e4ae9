"""The neighbourhood operators on the CPU, each one pass with no [n, k, C] array in between.

They wait on memory rather than arithmetic, and their gradients scatter, so they run on one thread.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from feast.ops.simd.buffers import as_array, pad_columns
from feast.ops.simd.vector import LANES, accumulate, kernel, load, store, where_less, zero
from preprocess.arrays import Float32, Int64


def group_rows(rows: Tensor, groups: Tensor, offsets: Tensor) -> Tensor:
    return _trimmed(_Rows.apply(pad_columns(rows.float()), groups, pad_columns(offsets.float())), rows)


def group_spread(rows: Tensor, groups: Tensor, centres: Tensor) -> Tensor:
    return _trimmed(_Spread.apply(pad_columns(rows.float()), groups, pad_columns(centres.float())), rows)


def group_max(rows: Tensor, groups: Tensor) -> Tensor:
    return _trimmed(_Max.apply(pad_columns(rows.float()), groups), rows)


def _trimmed(padded: Tensor, rows: Tensor) -> Tensor:
    return padded if padded.shape[1] == rows.shape[1] else padded[:, : rows.shape[1]]


class _Rows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, groups: Tensor, offsets: Tensor) -> Tensor:
        ctx.shapes = rows.shape, offsets.shape
        ctx.save_for_backward(groups)
        out = rows.new_empty(groups.numel(), rows.shape[1])
        _rows(*map(as_array, (rows, groups, offsets, out)))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        d_rows, d_offsets = map(d_out.new_zeros, ctx.shapes)
        _rows_backward(*map(as_array, (*ctx.saved_tensors, d_out, d_rows, d_offsets)))
        return d_rows, None, d_offsets


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, groups: Tensor, centres: Tensor) -> Tensor:
        ctx.save_for_backward(rows, groups, centres)
        out = centres.new_empty(centres.shape)
        _spread(*map(as_array, (rows, groups, centres, out)))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        rows, groups, centres = ctx.saved_tensors
        d_rows, d_centres = rows.new_zeros(rows.shape), centres.new_empty(centres.shape)
        _spread_backward(*map(as_array, (rows, groups, centres, d_out, d_rows, d_centres)))
        return d_rows, None, d_centres


class _Max(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, groups: Tensor) -> Tensor:
        out, winners = (rows.new_empty(len(groups), rows.shape[1]) for _ in range(2))
        _max(*map(as_array, (rows, groups, out, winners)))
        ctx.shape = rows.shape
        ctx.save_for_backward(groups, winners)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        d_rows = d_out.new_zeros(ctx.shape)
        _max_backward(*map(as_array, (*ctx.saved_tensors, d_out, d_rows)))
        return d_rows, None


@kernel
def _rows(rows: Float32, groups: Int64, offsets: Float32, out: Float32) -> None:
    count, k = groups.shape
    for i in range(count):
        for j in range(k):
            for c in range(0, rows.shape[1], LANES):
                store(out, (i * k + j, c), load(rows, (groups[i, j], c)) + load(offsets, (i, c)))


@kernel
def _rows_backward(groups: Int64, d_out: Float32, d_rows: Float32, d_offsets: Float32) -> None:
    count, k = groups.shape
    for i in range(count):
        for j in range(k):
            for c in range(0, d_rows.shape[1], LANES):
                gradient = load(d_out, (i * k + j, c))
                accumulate(d_rows, (groups[i, j], c), gradient)
                accumulate(d_offsets, (i, c), gradient)


@kernel
def _spread(rows: Float32, groups: Int64, centres: Float32, out: Float32) -> None:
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
    rows: Float32, groups: Int64, centres: Float32, d_out: Float32, d_rows: Float32, d_centres: Float32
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
def _max(rows: Float32, groups: Int64, out: Float32, winners: Float32) -> None:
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
