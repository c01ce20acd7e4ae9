"""RMSNorm, on the CPU in one pass each way."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from feast.ops.simd.buffers import as_array, suits_kernels, zeros
from feast.ops.simd.parallel import row_blocks, run_tasks
from feast.ops.simd.vector import (
    LANES,
    Vector,
    accumulate,
    inlined,
    kernel,
    lane_sum,
    load,
    sqrt,
    store,
    zero,
)
from preprocess.arrays import Float32


def rms_norm(rows: Tensor, weight: Tensor, eps: float) -> Tensor:
    if suits_kernels(rows, weight) and weight.shape == rows.shape[1:] and len(weight) % LANES == 0:
        return _RmsNorm.apply(rows, weight, eps)
    return functional.rms_norm(rows, weight.shape, weight, eps)


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, eps: float) -> Tensor:
        ctx.eps, out = eps, rows.new_empty(rows.shape)
        ctx.save_for_backward(rows, weight)
        x, w, y = map(as_array, (rows, weight, out))
        run_tasks(_forward, [(x[b], w, eps, y[b]) for b in row_blocks(rows)])
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        blocks, d_rows = row_blocks(rows), rows.new_empty(rows.shape)
        x, w, d_y, d_x = map(as_array, (rows, weight, d_out, d_rows))
        shares = zeros(len(blocks), len(w))
        run_tasks(_backward, [(x[b], w, ctx.eps, d_y[b], d_x[b], shares[i]) for i, b in enumerate(blocks)])
        return d_rows, torch.from_numpy(shares.sum(axis=0)), None


@inlined
def _inverse_rms(rows: Float32, row: int, eps: float) -> Vector:
    squares = zero()
    for c in range(0, rows.shape[1], LANES):
        squares += load(rows, (row, c)) * load(rows, (row, c))
    return 1.0 / sqrt(lane_sum(squares) * (1 / rows.shape[1]) + eps)


@kernel
def _forward(rows: Float32, weight: Float32, eps: float, out: Float32) -> None:
    for row in range(len(rows)):
        scale = _inverse_rms(rows, row, eps)
        for c in range(0, rows.shape[1], LANES):
            store(out, (row, c), load(rows, (row, c)) * scale * load(weight, (c,)))


@kernel
def _backward(
    rows: Float32, weight: Float32, eps: float, d_out: Float32, d_rows: Float32, d_weight: Float32
) -> None:
    for row in range(len(rows)):
        scale, along = _inverse_rms(rows, row, eps), zero()
        for c in range(0, rows.shape[1], LANES):
            product = load(d_out, (row, c)) * load(rows, (row, c)) * scale
            accumulate(d_weight, (c,), product)
            along += product * load(weight, (c,))
        along = lane_sum(along) * scale * (1 / rows.shape[1])
        for c in range(0, rows.shape[1], LANES):
            gradient = load(d_out, (row, c)) * load(weight, (c,)) - load(rows, (row, c)) * along
            store(d_rows, (row, c), gradient * scale)
