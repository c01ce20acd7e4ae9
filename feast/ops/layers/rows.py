"""Moving rows between points, voxels and cells."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from feast.ops.checks import check_indices
from feast.ops.simd.buffers import as_array, suits_kernels
from feast.ops.simd.vector import LANES, accumulate, kernel, load, store, zero
from preprocess.arrays import Float32, Int64


def gather_rows(rows: Tensor, index: Tensor) -> Tensor:
    """rows[index] as [*index.shape, C], with zeros where the index is -1."""
    if suits_kernels(rows) and index.dtype == torch.int64:
        check_indices("index", index, torch.int64, range(-1, len(rows)))
        gathered = _Move.apply(rows, index.flatten(), index.numel(), _gather, _scatter)
    else:
        gathered = functional.pad(rows, (0, 0, 1, 0)).index_select(0, index.flatten() + 1)
    return gathered.unflatten(0, index.shape)


def mean_rows(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """[count, C] means of the rows in each group; zeros for a group without any."""
    if suits_kernels(rows) and groups.dtype == torch.int64 and groups.shape == rows.shape[:1]:
        check_indices("groups", groups, torch.int64, range(count))
        sums = _Move.apply(rows, groups, count, _scatter, _gather)
    else:  # summed in float32 whatever the rows are
        sums = rows.new_zeros(count, rows.shape[1], dtype=torch.float32).index_add_(0, groups, rows.float())
    # Counted by index_add, since bincount waits for a GPU.
    sizes = sums.new_zeros(count).index_add_(0, groups, sums.new_ones(len(groups)))
    return (sums / sizes.clamp_min(1).unsqueeze(1)).to(rows.dtype)


def max_rows(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """[count, C] greatest values in each group, of rows that are not negative."""
    if suits_kernels(rows) and groups.dtype == torch.int64 and groups.shape == rows.shape[:1]:
        check_indices("groups", groups, torch.int64, range(count))
        return _Greatest.apply(rows, groups, count)
    return rows.new_zeros(count, rows.shape[1]).scatter_reduce(
        0, groups[:, None].expand_as(rows), rows, "amax"
    )


class _Greatest(torch.autograd.Function):
    """Rows that tie share the gradient, as in PyTorch, where the starting zero counts as one of them."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, groups: Tensor, count: int) -> Tensor:
        out = rows.new_zeros(count, rows.shape[1])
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


class _Move(torch.autograd.Function):
    """A gather or a scatter into `count` rows. Each is the other's gradient, and both wait on memory."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor, count: int, there: Any, back: Any) -> Tensor:
        ctx.shape, ctx.back, out = rows.shape, back, rows.new_empty(count, rows.shape[1])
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
def _gather(rows: Float32, index: Int64, out: Float32) -> None:
    whole = out.shape[1] - out.shape[1] % LANES
    for target, source in enumerate(index):
        for c in range(0, whole, LANES):
            store(out, (target, c), load(rows, (source, c)) if source >= 0 else zero())
        for c in range(whole, out.shape[1]):
            out[target, c] = rows[source, c] if source >= 0 else 0


@kernel
def _scatter(rows: Float32, index: Int64, out: Float32) -> None:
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
