"""Linear layers over many narrow rows, where PyTorch's BLAS reaches a fraction of a CPU's speed."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from feast.ops.simd.buffers import as_array, empty_rows, pad_columns, zeros
from feast.ops.simd.matmul import add_product
from feast.ops.simd.outer import TILE_ROWS, add_outer_products
from feast.ops.simd.parallel import row_blocks, run_tasks
from feast.ops.simd.vector import LANES, kernel, load, store
from preprocess.arrays import Float32, Int32

WIDEST = 512  # beyond it the weights need blocking for the cache, as BLAS does
_ROWS_AT_ONCE = 96
_COUNTING = np.arange(WIDEST, dtype=np.int32)


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, added: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight.T, added)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), wanted, d_out = ctx.saved_tensors, ctx.needs_input_grad, d_out.contiguous()
        return (
            _product(d_out, weight, None) if wanted[0] else None,
            _weight_gradient(rows, d_out) if wanted[1] else None,
            d_out if wanted[2] else None,  # autograd sums it for a bias
        )


def _product(rows: Tensor, matrix: Tensor, added: Tensor | None) -> Tensor:
    left, right = as_array(rows), as_array(pad_columns(matrix))
    out = empty_rows(len(rows), right.shape[1])
    start = zeros(right.shape[1]) if added is None else as_array(pad_columns(added.float()))
    start, target = np.broadcast_to(start, out.shape), out.numpy()
    run_tasks(_multiply, [(left[b], right, start[b], target[b], _COUNTING) for b in row_blocks(rows)])
    return out if out.shape[1] == matrix.shape[1] else out[:, : matrix.shape[1]].clone()


def _weight_gradient(rows: Tensor, d_out: Tensor) -> Tensor:
    left, right = as_array(pad_columns(rows, TILE_ROWS)), as_array(pad_columns(d_out))
    blocks = row_blocks(rows)
    shares = zeros(len(blocks), left.shape[1], right.shape[1])
    run_tasks(_correlate, [(left[b], right[b], shares[i], _COUNTING) for i, b in enumerate(blocks)])
    return torch.from_numpy(shares.sum(axis=0))[: rows.shape[1], : d_out.shape[1]].T


@kernel
def _multiply(rows: Float32, matrix: Float32, added: Float32, out: Float32, counting: Int32) -> None:
    channels = counting[: len(matrix)]
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = counting[: min(_ROWS_AT_ONCE, len(rows) - start)]
        for row in range(start, start + len(some)):
            for c in range(0, out.shape[1], LANES):
                store(out, (row, c), load(added, (row, c)))
        add_product(out[start:], some, rows[start:], some, channels, matrix, channels)


@kernel
def _correlate(rows: Float32, d_out: Float32, d_weight: Float32, counting: Int32) -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = counting[: min(_ROWS_AT_ONCE, len(rows) - start)]
        add_outer_products(d_weight, rows[start:], some, d_out[start:], some)
