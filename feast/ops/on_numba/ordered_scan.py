"""The bidirectional scan on the CPU. A task is a direction and a run of clouds."""

import torch
from torch import Tensor

from feast.ops.on_numba.ordered_scan_kernels import Layers, Workspace, mix, mix_backward
from feast.ops.on_numba.scan_kernels import Chunk
from feast.ops.on_numba.scan_plan import Run, most_chunks, plan_runs, split_by_run
from feast.ops.reference import ScanWeights
from feast.ops.simd.buffers import as_array, pad_columns, whole_vectors, zeros
from feast.ops.simd.parallel import run_tasks
from preprocess.arrays import Float32


def bidirectional_scan(
    x: Tensor, sequence: Tensor, offsets: Tensor, *weights: Tensor
) -> tuple[Tensor, Tensor]:
    """The directions run at once and reach the same rows, so each adds to a buffer of its own."""
    both, features, plan = ScanWeights(*weights), as_array(pad_columns(x)), _plan(sequence, offsets)
    layers, y = _layers(as_array(_stack(both)), both), [zeros(*features.shape), zeros(*features.shape)]
    states = zeros(2 * most_chunks(len(sequence), len(offsets) - 1), *layers[0].recurrence.A.shape)
    tasks = zip(plan, split_by_run(states, [run for _, run in plan]), strict=True)
    run_tasks(_forward, [(features, run, layers[way], own, y[way]) for (way, run), own in tasks])
    return _summed(y, x), torch.from_numpy(states)


def bidirectional_scan_states(sizes: dict[str, int]) -> int:
    return 2 * most_chunks(sizes["L"], sizes["clouds"]) * sizes["S"] * whole_vectors(sizes["E"])


def bidirectional_scan_backward(
    d_output: Tensor, saved: Tensor, x: Tensor, sequence: Tensor, offsets: Tensor, *weights: Tensor
) -> tuple[Tensor, ...]:
    both, features, plan = ScanWeights(*weights), as_array(pad_columns(x)), _plan(sequence, offsets)
    stacked, d_y = as_array(_stack(both)), as_array(pad_columns(d_output))
    d_x = [zeros(*features.shape), zeros(*features.shape)]
    layers, shares = _layers(stacked, both), zeros(len(plan) // 2, *stacked.shape)
    states = split_by_run(
        as_array(saved).reshape(-1, *layers[0].recurrence.A.shape), [run for _, run in plan]
    )
    tasks = [
        (features, run, layers[way], states[index], d_y, d_x[way], _layers(shares[index // 2], both)[way])
        for index, (way, run) in enumerate(plan)
    ]
    run_tasks(_backward, tasks)
    return _summed(d_x, x), *_unstack(torch.from_numpy(shares.sum(axis=0))[..., : x.shape[1]], both)


def _stack(both: ScanWeights) -> Tensor:
    """For each direction, the rows that `Layers.from_rows` reads."""
    x_proj, vectors = both.x_proj.roll(-both.dt_proj.shape[2], dims=1), torch.stack([both.D, both.dt_bias], 1)
    parts = [both.conv_weight.mT, both.conv_bias[:, None], x_proj, both.dt_proj.mT, both.A.mT, vectors]
    return pad_columns(torch.cat(parts, dim=1))


def _unstack(stacked: Tensor, like: ScanWeights) -> ScanWeights:
    rank, states = like.dt_proj.shape[2], like.A.shape[2]
    parts = stacked.split([4, 1, rank + 2 * states, rank, states, 1, 1], dim=1)
    taps, bias, x_proj, dt_proj, A, D, dt_bias = (part.clone() for part in parts)
    return ScanWeights(
        taps.mT, bias[:, 0], x_proj.roll(rank, dims=1), dt_proj.mT, dt_bias[:, 0], A.mT, D[:, 0]
    )


def _layers(stacked: Float32, like: ScanWeights) -> list[Layers]:
    return [Layers.from_rows(rows, like.dt_proj.shape[2], like.A.shape[2]) for rows in stacked]


def _plan(sequence: Tensor, offsets: Tensor) -> list[tuple[int, Run]]:
    """Each direction's runs, longest first."""
    rows, bounds = as_array(sequence), as_array(offsets)
    pairs = zip(plan_runs(rows, bounds, reverse=False), plan_runs(rows, bounds, reverse=True), strict=True)
    return [task for pair in pairs for task in enumerate(pair)]


def _summed(directions: list[Float32], like: Tensor) -> Tensor:
    return torch.from_numpy(directions[0]).add_(torch.from_numpy(directions[1]))[:, : like.shape[1]]


def _forward(x: Float32, run: Run, layers: Layers, checkpoints: Float32, y: Float32) -> None:
    mix(x, run, layers, checkpoints, y, Workspace.allocate(layers))


def _backward(
    x: Float32, run: Run, layers: Layers, checkpoints: Float32, d_y: Float32, d_x: Float32, d_layers: Layers
) -> None:
    work = Workspace.allocate(layers)
    d_chunk = Chunk.allocate(x.shape[1], work.chunk.BC.shape[1])
    mix_backward(x, run, layers, checkpoints, d_y, d_x, d_layers, work, d_chunk)
