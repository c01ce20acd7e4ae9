"""Batch norm, a residual and ReLU on the CPU, in two passes over rows of at least one vector."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from feast.ops.simd.buffers import as_array, zeros
from feast.ops.simd.parallel import row_blocks, run_tasks
from feast.ops.simd.vector import LANES, Vector, inlined, kernel, load, store, where_less, zero
from preprocess.arrays import Float32

_SAMPLE = 64  # rows whose mean is near enough the true one to keep the variance from cancelling


def moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean and biased variance, without gradient."""
    values, blocks = as_array(rows), row_blocks(rows)
    centre = values[:: -(-len(rows) // _SAMPLE)].mean(axis=0)
    shares = zeros(len(blocks), 2, rows.shape[1])
    run_tasks(_sum_powers, [(values[b], centre, shares[i]) for i, b in enumerate(blocks)])
    first, second = torch.from_numpy(shares.sum(axis=0) / np.float32(len(rows)))
    return first + torch.from_numpy(centre), (second - first * first).clamp_min(0)


class BatchNorm(torch.autograd.Function):
    """(rows - mean) * inverse_std * weight + bias + residual, and then ReLU if asked.

    With `own_moments`, the gradient allows for the mean and deviation being those of these rows.
    """

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        weight: Tensor,
        bias: Tensor,
        residual: Tensor | None,
        mean: Tensor,
        inverse_std: Tensor,
        own_moments: bool,
        relu: bool,
    ) -> Tensor:
        out, terms = rows.new_empty(rows.shape), as_array(torch.stack([mean, weight * inverse_std, bias]))
        x, y = as_array(rows), as_array(out)
        added = None if residual is None else as_array(residual)
        tasks = [(x[b], terms, None if added is None else added[b], relu, y[b]) for b in row_blocks(rows)]
        run_tasks(_normalise, tasks)
        ctx.own_moments = own_moments
        ctx.save_for_backward(rows, out if relu else None, torch.from_numpy(terms), inverse_std)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        rows, out, (mean, scale, _), inverse_std = ctx.saved_tensors
        blocks, d_rows = row_blocks(rows), rows.new_empty(rows.shape)
        d_residual = rows.new_empty(rows.shape) if ctx.needs_input_grad[3] else None
        arrays = [None if part is None else as_array(part) for part in (rows, out, d_out, d_rows, d_residual)]
        parts = [[None if array is None else array[b] for array in arrays] for b in blocks]
        shares = zeros(len(blocks), 2, rows.shape[1])
        run_tasks(_sum_gradients, [(*part[:3], as_array(mean), shares[i]) for i, part in enumerate(parts)])
        d_bias, d_scale = torch.from_numpy(shares.sum(axis=0))
        d_weight, each = d_scale * inverse_std, ctx.own_moments / len(rows)
        terms = as_array(torch.stack([mean, scale, d_bias * each, d_weight * inverse_std * each]))
        run_tasks(_normalise_backward, [(*part, terms) for part in parts])
        return d_rows, d_weight, d_bias, d_residual, None, None, None, None


@inlined
def _column(start: int, rows: Float32) -> int:
    """A ragged last vector overlaps the one before, and writes the same values again."""
    return min(start, rows.shape[1] - LANES)


@inlined
def _before_relu(d_out: Float32, out: Float32 | None, index: tuple[int, int]) -> Vector:
    if out is None:
        return load(d_out, index)
    return where_less(0.0, load(out, index), load(d_out, index), 0.0)


@kernel
def _sum_powers(rows: Float32, centre: Float32, sums: Float32) -> None:
    for start in range(0, rows.shape[1], LANES):
        c, first, second = _column(start, rows), zero(), zero()
        for row in range(len(rows)):
            value = load(rows, (row, c)) - load(centre, (c,))
            first += value
            second += value * value
        store(sums, (0, c), first)
        store(sums, (1, c), second)


@kernel
def _normalise(rows: Float32, terms: Float32, residual: Float32 | None, relu: bool, out: Float32) -> None:
    for row in range(len(rows)):
        for start in range(0, rows.shape[1], LANES):
            c = _column(start, rows)
            value = (load(rows, (row, c)) - load(terms, (0, c))) * load(terms, (1, c)) + load(terms, (2, c))
            if residual is not None:
                value += load(residual, (row, c))
            store(out, (row, c), where_less(value, 0.0, 0.0, value) if relu else value)


@kernel
def _sum_gradients(rows: Float32, out: Float32 | None, d_out: Float32, mean: Float32, sums: Float32) -> None:
    for start in range(0, rows.shape[1], LANES):
        c, d_bias, d_scale = _column(start, rows), zero(), zero()
        for row in range(len(rows)):
            gradient = _before_relu(d_out, out, (row, c))
            d_bias += gradient
            d_scale += gradient * (load(rows, (row, c)) - load(mean, (c,)))
        store(sums, (0, c), d_bias)
        store(sums, (1, c), d_scale)


@kernel
def _normalise_backward(
    rows: Float32,
    out: Float32 | None,
    d_out: Float32,
    d_rows: Float32,
    d_residual: Float32 | None,
    terms: Float32,
) -> None:
    for row in range(len(rows)):
        for start in range(0, rows.shape[1], LANES):
            c = _column(start, rows)
            gradient = _before_relu(d_out, out, (row, c))
            if d_residual is not None:
                store(d_residual, (row, c), gradient)
            centred = load(rows, (row, c)) - load(terms, (0, c))
            via_moments = load(terms, (2, c)) + centred * load(terms, (3, c))
            store(d_rows, (row, c), (gradient - via_moments) * load(terms, (1, c)))
