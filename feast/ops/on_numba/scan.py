"""The selective scan on the CPU. A task is a run of sequences and a group of channels."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from feast.ops.on_numba.scan_kernels import Chunk, Recurrence, Scratch, scan_chunk, scan_chunk_backward
from feast.ops.on_numba.scan_plan import Run, most_chunks, plan_runs, split_by_run
from feast.ops.simd.buffers import as_array, pad_columns, whole_vectors, zeros
from feast.ops.simd.parallel import run_tasks
from feast.ops.simd.tiles import clear, read_rows, write_rows
from feast.ops.simd.vector import kernel, subroutine
from preprocess.arrays import Float32, Int64

_GROUP_CHANNELS = 64  # each group holds its own [L, 2S] share of the gradient of B and C


class _Task(NamedTuple):
    run: Run
    first: int  # channel
    weights: Recurrence
    states: Float32  # [chunks, S, channels] at the start of each chunk
    chunk: Chunk
    scratch: Scratch


def selective_scan(*arguments: Tensor) -> tuple[Tensor, Tensor]:
    tasks, data, states = _plan(*arguments)
    run_tasks(_forward, [(task, data) for task in tasks])
    return torch.from_numpy(data.y[:, : arguments[0].shape[1]]), torch.from_numpy(states)


def selective_scan_states(sizes: dict[str, int]) -> int:
    width = whole_vectors(sizes["E"])
    grouped = -(-width // _GROUP_CHANNELS) * min(width, _GROUP_CHANNELS)
    return most_chunks(sizes["L"], sizes["clouds"]) * sizes["S"] * grouped


def selective_scan_backward(d_output: Tensor, saved: Tensor, *arguments: Tensor) -> list[Tensor]:
    (tasks, data, _), (width, size) = _plan(*arguments, saved=saved), arguments[2].shape
    d_u, d_delta, d_y = zeros(*data.u.shape), zeros(*data.u.shape), as_array(pad_columns(d_output))
    d_bc, d_stacked = zeros(-(-width // _GROUP_CHANNELS), *data.BC.shape), zeros(size + 2, data.u.shape[1])
    shares = [zeros(size + 2, task.chunk.u.shape[1]) for task in tasks]
    calls = []
    for task, share in zip(tasks, shares, strict=True):
        d_data = Chunk(d_u, d_delta, d_bc[task.first // _GROUP_CHANNELS], d_y)
        d_chunk = Chunk.allocate(share.shape[1], data.BC.shape[1])
        calls.append((task, data, d_data, Recurrence.from_rows(share), d_chunk))
    run_tasks(_backward, calls)
    for task, share in zip(tasks, shares, strict=True):
        d_stacked[:, task.first : task.first + _GROUP_CHANNELS] += share
    d_B, d_C = np.split(d_bc.sum(axis=0)[:, : 2 * size], 2, axis=1)
    d_A, d_D, d_bias = d_stacked[:size, :width].T, *d_stacked[size:, :width]
    gradients = d_u[:, :width], d_delta[:, :width], d_A, d_B, d_C, d_D, d_bias
    return [torch.from_numpy(gradient) for gradient in gradients]


def _plan(*arguments: Tensor, saved: Tensor | None = None) -> tuple[list[_Task], Chunk, Float32]:
    """The tasks, their inputs with room for the output, and the states that they write or read."""
    u, delta, A, B, C, D, delta_bias, offsets = arguments
    inputs = [as_array(pad_columns(rows)) for rows in (u, delta, torch.cat([B, C], dim=1))]
    data = Chunk(inputs[0], inputs[1], inputs[2], zeros(*inputs[0].shape))
    runs = plan_runs(np.arange(len(u)), offsets.numpy(), reverse=False)
    groups = pad_columns(torch.vstack([A.T, D, delta_bias])).split(_GROUP_CHANNELS, dim=1)
    shape = len(groups), most_chunks(len(u), len(offsets) - 1), A.shape[1], groups[0].shape[1]
    states = zeros(*shape) if saved is None else as_array(saved).reshape(shape)
    tasks = []
    for index, group in enumerate(groups):
        weights = Recurrence.from_rows(as_array(group))
        for run, own in zip(runs, split_by_run(states[index], runs), strict=True):
            buffers = Chunk.allocate(group.shape[1], data.BC.shape[1]), Scratch.allocate(*weights.A.shape)
            tasks.append(_Task(run, index * _GROUP_CHANNELS, weights, own, *buffers))
    return tasks, data, states


@subroutine
def _read_inputs(data: Chunk, rows: Int64, first: int, chunk: Chunk) -> None:
    read_rows(data.u, rows, first, chunk.u)
    read_rows(data.delta, rows, first, chunk.delta)
    read_rows(data.BC, rows, np.int64(0), chunk.BC)


@kernel
def _forward(task: _Task, data: Chunk) -> None:
    run, first, weights, checkpoints, chunk, scratch = task
    for index in range(len(run.chunks)):
        start, stop, origin = run.chunks[index]
        rows = run.rows[start:stop]
        if start == origin:
            clear(scratch.carried)
        _read_inputs(data, rows, first, chunk)
        scan_chunk(len(rows), chunk, weights, checkpoints[index], scratch)
        write_rows(data.y, rows, first, chunk.y)


@kernel
def _backward(task: _Task, data: Chunk, d_data: Chunk, d_weights: Recurrence, d_chunk: Chunk) -> None:
    run, first, weights, checkpoints, chunk, scratch = task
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
