"""The selective scan on the CPU. A task is a run of sequences and a group of channels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from feast.ops.scan.numba_core import Chunk, Recurrence, Scratch, scan_chunk, scan_chunk_backward
from feast.ops.scan.numba_plan import Run, plan_runs
from feast.ops.simd.buffers import as_array, pad_columns, zeros
from feast.ops.simd.parallel import run_tasks
from feast.ops.simd.tiles import clear, read_rows, write_rows
from feast.ops.simd.vector import kernel, subroutine
from preprocess.arrays import Float32, Int64

_GROUP_CHANNELS = 64  # each group holds its own [L, 2S] share of the gradient of B and C


def selective_scan(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor,
    delta_bias: Tensor,
    offsets: Tensor,
    reverse: bool,
) -> Tensor:
    runs = plan_runs(np.arange(len(u)), offsets.numpy(), reverse=reverse)
    inputs = u, delta, torch.cat([B, C], dim=1), torch.vstack([A.T, D, delta_bias])
    y = _Scan.apply(*(pad_columns(tensor.float()) for tensor in inputs), runs)
    return y[:, : u.shape[1]] if y.shape != u.shape else y


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, u: Tensor, delta: Tensor, bc: Tensor, stacked: Tensor, runs: list[Run]) -> Tensor:
        data = Chunk(as_array(u), as_array(delta), as_array(bc), zeros(*u.shape))
        groups = stacked.split(_GROUP_CHANNELS, dim=1)
        ctx.tasks = [
            (run, index * _GROUP_CHANNELS, Recurrence.from_rows(as_array(group)))
            for run in runs
            for index, group in enumerate(groups)
        ]
        checkpoints = [zeros(len(run.chunks), *weights.A.shape) for run, _, weights in ctx.tasks]
        run_tasks(
            _forward, [(*task, saved, data) for task, saved in zip(ctx.tasks, checkpoints, strict=True)]
        )
        ctx.save_for_backward(u, delta, bc, stacked, *map(torch.from_numpy, checkpoints))
        return torch.from_numpy(data.y)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        u, delta, bc, stacked, *checkpoints = map(as_array, ctx.saved_tensors)
        d_y, d_u, d_delta = as_array(d_output), zeros(*u.shape), zeros(*u.shape)
        d_bc = zeros(-(-u.shape[1] // _GROUP_CHANNELS), *bc.shape)
        data = Chunk(u, delta, bc, d_y)  # y is not read
        tasks, shares = [], []
        for (run, first, weights), saved in zip(ctx.tasks, checkpoints, strict=True):
            share = zeros(len(stacked), weights.A.shape[1])
            d_data = Chunk(d_u, d_delta, d_bc[first // _GROUP_CHANNELS], d_y)
            tasks.append((run, first, weights, saved, data, d_data, Recurrence.from_rows(share)))
            shares.append((first, share))
        run_tasks(_backward, tasks)
        d_stacked = np.zeros_like(stacked)
        for first, share in shares:
            d_stacked[:, first : first + _GROUP_CHANNELS] += share
        return *map(torch.from_numpy, (d_u, d_delta, d_bc.sum(axis=0), d_stacked)), None


def _forward(run: Run, first: int, weights: Recurrence, checkpoints: Float32, data: Chunk) -> None:
    chunk = Chunk.allocate(weights.A.shape[1], data.BC.shape[1])
    _forward_kernel(run, first, weights, checkpoints, data, chunk, Scratch.allocate(*weights.A.shape))


def _backward(
    run: Run,
    first: int,
    weights: Recurrence,
    checkpoints: Float32,
    data: Chunk,
    d_data: Chunk,
    d_weights: Recurrence,
) -> None:
    chunk, d_chunk = (Chunk.allocate(weights.A.shape[1], data.BC.shape[1]) for _ in range(2))
    scratch = Scratch.allocate(*weights.A.shape)
    _backward_kernel(run, first, weights, checkpoints, data, d_data, d_weights, chunk, d_chunk, scratch)


@subroutine
def _read_inputs(data: Chunk, rows: Int64, first: int, chunk: Chunk) -> None:
    read_rows(data.u, rows, first, chunk.u)
    read_rows(data.delta, rows, first, chunk.delta)
    read_rows(data.BC, rows, np.int64(0), chunk.BC)


@kernel
def _forward_kernel(
    run: Run,
    first: int,
    weights: Recurrence,
    checkpoints: Float32,
    data: Chunk,
    chunk: Chunk,
    scratch: Scratch,
) -> None:
    for index in range(len(run.chunks)):
        start, stop, origin = run.chunks[index]
        rows = run.rows[start:stop]
        if start == origin:
            clear(scratch.carried)
        _read_inputs(data, rows, first, chunk)
        scan_chunk(len(rows), chunk, weights, checkpoints[index], scratch)
        write_rows(data.y, rows, first, chunk.y)


@kernel
def _backward_kernel(
    run: Run,
    first: int,
    weights: Recurrence,
    checkpoints: Float32,
    data: Chunk,
    d_data: Chunk,
    d_weights: Recurrence,
    chunk: Chunk,
    d_chunk: Chunk,
    scratch: Scratch,
) -> None:
    for index in range(len(run.chunks) - 1, -1, -1):
        start, stop, origin = run.chunks[index]
        rows = run.rows[start:stop]
        _read_inputs(data, rows, first, chunk)
        read_rows(d_data.y, rows, first, d_chunk.y)
        scan_chunk_backward(len(rows), chunk, weights, checkpoints[index], scratch, d_chunk, d_weights)
        write_rows(d_data.u, rows, first, d_chunk.u)
        write_rows(d_data.delta, rows, first, d_chunk.delta)
        write_rows(d_data.BC, rows, np.int64(0), d_chunk.BC)
        if start == origin:
            clear(scratch.carried)
