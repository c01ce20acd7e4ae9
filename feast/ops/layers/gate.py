"""Mamba's SiLU gate, on the CPU in one pass each way."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from feast.ops.simd.buffers import as_array, suits_kernels
from feast.ops.simd.elementary import sigmoid
from feast.ops.simd.parallel import row_blocks, run_tasks
from feast.ops.simd.vector import LANES, kernel, load, store
from preprocess.arrays import Float32


def gated(rows: Tensor, gate: Tensor) -> Tensor:
    if suits_kernels(rows, gate) and rows.shape == gate.shape and rows.shape[1] % LANES == 0:
        return _Gated.apply(rows, gate)
    return rows * functional.silu(gate)


class _Gated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, gate: Tensor) -> Tensor:
        ctx.save_for_backward(rows, gate)
        out = rows.new_empty(rows.shape)
        x, z, y = map(as_array, (rows, gate, out))
        run_tasks(_forward, [(x[b], z[b], y[b]) for b in row_blocks(rows)])
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        gradients = d_out.new_empty(d_out.shape), d_out.new_empty(d_out.shape)
        arrays = [as_array(tensor) for tensor in (*ctx.saved_tensors, d_out, *gradients)]
        run_tasks(_backward, [tuple(array[b] for array in arrays) for b in row_blocks(d_out)])
        return gradients


@kernel
def _forward(rows: Float32, gate: Float32, out: Float32) -> None:
    for row in range(len(rows)):
        for c in range(0, rows.shape[1], LANES):
            z = load(gate, (row, c))
            store(out, (row, c), load(rows, (row, c)) * z * sigmoid(z))


@kernel
def _backward(rows: Float32, gate: Float32, d_out: Float32, d_rows: Float32, d_gate: Float32) -> None:
    for row in range(len(rows)):
        for c in range(0, rows.shape[1], LANES):
            z = load(gate, (row, c))
            opening = sigmoid(z)
            passed = load(d_out, (row, c)) * opening
            store(d_rows, (row, c), passed * z)
            store(d_gate, (row, c), passed * load(rows, (row, c)) * (1.0 + z * (1.0 - opening)))
