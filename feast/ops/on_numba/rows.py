"""Moving rows between points, voxels and cells."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from feast.ops.simd.buffers import as_array, empty_rows, zeros
from feast.ops.simd.vector import LANES, accumulate, kernel, load, store, zero
from preprocess.arrays import Float32, Int64


class Greatest(torch.autograd.Function):
    """Rows that tie share the gradient, as in PyTorch, where the starting zero counts as one of them."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, groups: Tensor, count: int) -> Tensor:
        out = torch.from_numpy(zeros(count, rows.shape[1]))
        _raise_to(*map(as_array, (rows, groups, out)))
        ctx.save_for_backward(rows, groups, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        rows, groups, out = ctx.saved_tensors
        ties, d_rows = (out == 0).float(), rows.new_empty(rows.shape)
        _share_among_greatest(*map(as_array, (rows, groups, out, ties, d_out, d_rows)))
        return d_rows, None, None


class Move(torch.autograd.Function):
    """A gather or a scatter into `count` rows. Each is the other's gradient, and both wait on memory."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor, count: int, there: Any, back: Any) -> Tensor:
        ctx.shape, ctx.back, out = rows.shape, back, empty_rows(count, rows.shape[1])
        ctx.save_for_backward(index)
        there(*map(as_array, (rows, index, out)))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        d_rows = d_out.new_empty(ctx.shape)
        ctx.back(*map(as_array, (d_out, *ctx.saved_tensors, d_rows)))
        return d_rows, None, None, None, None


@kernel
def gather(rows: Float32, index: Int64, out: Float32) -> None:
    whole = out.shape[1] - out.shape[1] % LANES
    for target, source in enumerate(index):
        for c in range(0, whole, LANES):
            store(out, (target, c), load(rows, (source, c)) if source >= 0 else zero())
        for c in range(whole, out.shape[1]):
            out[target, c] = rows[source, c] if source >= 0 else 0


@kernel
def scatter(rows: Float32, index: Int64, out: Float32) -> None:
    whole = out.shape[1] - out.shape[1] % LANES
    out[:] = 0
    for source, target in enumerate(index):
        if target >= 0:
            for c in range(0, whole, LANES):
                accumulate(out, (target, c), load(rows, (source, c)))
            for c in range(whole, out.shape[1]):
                out[target, c] += rows[source, c]


@kernel
def _raise_to(rows: Float32, groups: Int64, out: Float32) -> None:
    for row, group in enumerate(groups):
        for c in range(rows.shape[1]):
            out[group, c] = np.maximum(out[group, c], rows[row, c])  # unlike max, it passes on a NaN


@kernel
def _share_among_greatest(
    rows: Float32, groups: Int64, out: Float32, ties: Float32, d_out: Float32, d_rows: Float32
) -> None:
    for row, group in enumerate(groups):
        for c in range(rows.shape[1]):
            d_rows[row, c] = rows[row, c] == out[group, c]
            ties[group, c] += d_rows[row, c]
    for row, group in enumerate(groups):
        for c in range(rows.shape[1]):
            d_rows[row, c] *= d_out[group, c] / ties[group, c]
