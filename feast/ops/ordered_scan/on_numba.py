"""The bidirectional scan on the CPU. A task is a direction and a run of clouds."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from feast.ops.ordered_scan.numba_kernels import Layers, Workspace, mix, mix_backward
from feast.ops.scan.numba_core import Chunk
from feast.ops.scan.numba_plan import Run, plan_runs
from feast.ops.simd.buffers import as_array, pad_columns, zeros
from feast.ops.simd.parallel import run_tasks
from preprocess.arrays import Float32

if TYPE_CHECKING:
    from feast.ops.ordered_scan import ScanWeights


def bidirectional_scan(
    x: Tensor, sequence: Tensor, offsets: Tensor, forward: "ScanWeights", backward: "ScanWeights"
) -> Tensor:
    stacked = pad_columns(torch.stack([_stack(forward), _stack(backward)]).float())
    sizes = forward.dt_proj.shape[1], forward.A.shape[1]
    y = _BidirectionalScan.apply(pad_columns(x.float()), stacked, sequence, offsets, sizes)
    return y[:, : x.shape[1]] if y.shape != x.shape else y


def _stack(weights: "ScanWeights") -> Tensor:
    """The rows that `Layers.from_rows` reads."""
    x_proj = weights.x_proj.roll(-weights.dt_proj.shape[1], dims=0)
    convolution = [weights.conv_weight.T, weights.conv_bias]
    return torch.vstack([*convolution, x_proj, weights.dt_proj.T, weights.A.T, weights.D, weights.dt_bias])


def _plan(sequence: Tensor, offsets: Tensor) -> list[tuple[int, Run]]:
    """Each direction's runs, longest first."""
    rows, bounds = as_array(sequence), as_array(offsets)
    pairs = zip(plan_runs(rows, bounds, reverse=False), plan_runs(rows, bounds, reverse=True), strict=True)
    return [task for pair in pairs for task in enumerate(pair)]


class _BidirectionalScan(torch.autograd.Function):
    """The directions run at once and reach the same rows, so each adds to a buffer of its own."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, stacked: Tensor, sequence: Tensor, offsets: Tensor, sizes: tuple[int, int]
    ) -> Tensor:
        features, y = as_array(x), [zeros(*x.shape), zeros(*x.shape)]
        layers = [Layers.from_rows(rows, *sizes) for rows in as_array(stacked)]
        tasks, checkpoints = [], []
        for direction, run in _plan(sequence, offsets):
            checkpoints.append(zeros(len(run.chunks), *layers[direction].recurrence.A.shape))
            tasks.append((features, run, layers[direction], checkpoints[-1], y[direction]))
        run_tasks(_forward, tasks)
        ctx.sizes = sizes
        ctx.save_for_backward(x, stacked, sequence, offsets, *map(torch.from_numpy, checkpoints))
        return torch.from_numpy(y[0]).add_(torch.from_numpy(y[1]))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        x, stacked, sequence, offsets, *checkpoints = ctx.saved_tensors
        features, d_y, d_x = as_array(x), as_array(d_output), [zeros(*x.shape), zeros(*x.shape)]
        layers = [Layers.from_rows(rows, *ctx.sizes) for rows in as_array(stacked)]
        shares = zeros(len(checkpoints) // 2, *stacked.shape)
        tasks = []
        for index, (direction, run) in enumerate(_plan(sequence, offsets)):
            d_layers = Layers.from_rows(shares[index // 2, direction], *ctx.sizes)
            saved = as_array(checkpoints[index])
            tasks.append((features, run, layers[direction], saved, d_y, d_x[direction], d_layers))
        run_tasks(_backward, tasks)
        d_features = torch.from_numpy(d_x[0]).add_(torch.from_numpy(d_x[1]))
        return d_features, torch.from_numpy(shares.sum(axis=0)), None, None, None


def _forward(x: Float32, run: Run, layers: Layers, checkpoints: Float32, y: Float32) -> None:
    mix(x, run, layers, checkpoints, y, Workspace.allocate(layers))


def _backward(
    x: Float32, run: Run, layers: Layers, checkpoints: Float32, d_y: Float32, d_x: Float32, d_layers: Layers
) -> None:
    work = Workspace.allocate(layers)
    d_chunk = Chunk.allocate(x.shape[1], work.chunk.BC.shape[1])
    mix_backward(x, run, layers, checkpoints, d_y, d_x, d_layers, work, d_chunk)
