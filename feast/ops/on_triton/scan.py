"""The selective scan on Triton: chunks summarised side by side, a pass over the summaries, chunks again."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from triton import cdiv, next_power_of_2

from feast.ops.on_triton import scan_kernels as kernels
from feast.ops.on_triton.launch import Tuning, launch, launch_tuned

CHUNK_RANGE = (32, 128)  # tokens
CARRY_BATCH = 32
_CARRY_BLOCK = 128
# States a warp. The first is 4 channels by 4 states a thread, which keeps the sums along both axes short.
TILES = (512, 1024, 256)
_SUMMED = {"Y", "dBC", "TotaldA", "TotaldD", "dBias"}
_BUSY_WARPS = 8192  # a few times what an H100 holds at once


@dataclass(frozen=True)
class Chunks:
    """Runs of tokens that each lie within one cloud."""

    table: Tensor  # int32 [chunks, 4]: the chunk's start and stop, and then its cloud's
    clouds: Tensor  # int32 [clouds + 1]: each cloud's first chunk


def plan_chunks(offsets: Tensor, width: int, device: torch.device) -> Chunks:
    bounds = tuple(offsets.tolist())
    if bounds[-1] >= 2**30:
        raise ValueError(f"the triton back end takes fewer than 2^30 tokens, not {bounds[-1]}")
    return _cut(bounds, _chunk_tokens(bounds[-1], width), device)


def _chunk_tokens(length: int, width: int) -> int:
    """Long chunks store fewer states, and short ones fill the GPU."""
    filling = 2 * length * ((width + 31) // 32) // _BUSY_WARPS
    # `min` and `max` would make a traced graph depend on which side is taken.
    return cast(int, torch.sym_min(torch.sym_max(filling, CHUNK_RANGE[0]), CHUNK_RANGE[1]))


def selective_scan_states(sizes: dict[str, int]) -> int:
    """Room for each chunk's first state and sum of steps, however the clouds divide the tokens."""
    chunks = sizes["L"] // _chunk_tokens(sizes["L"], sizes["E"]) + sizes["clouds"]
    return chunks * sizes["E"] * (next_power_of_2(int(sizes["S"])) + 1)


@lru_cache(maxsize=32)  # a level's layers share their offsets
def _cut(bounds: tuple[int, ...], size: int, device: torch.device) -> Chunks:
    offsets = np.array(bounds)
    counts = -(-np.diff(offsets) // size)
    firsts = np.concatenate([[0], counts.cumsum()])
    cloud = np.repeat(np.arange(len(counts)), counts)
    starts = offsets[cloud] + (np.arange(len(cloud)) - firsts[cloud]) * size
    table = np.stack(
        [starts, np.minimum(starts + size, offsets[cloud + 1]), offsets[cloud], offsets[cloud + 1]]
    )
    packed = torch.from_numpy(np.concatenate([table.T.ravel(), firsts]).astype(np.int32))
    if device.type == "cuda":
        packed = packed.pin_memory().to(device, non_blocking=True)
    return Chunks(packed[: table.size].view(-1, 4), packed[table.size :])


class ScanInputs(NamedTuple):
    """The first axis is the direction. S is a power of two, and all are contiguous."""

    u: Tensor  # [directions, L, E]
    delta: Tensor  # [directions, L, E]
    BC: Tensor  # [directions, L, 2S or more]
    A: Tensor  # float32 [directions, E, S]
    D: Tensor  # float32 [directions, E]
    bias: Tensor  # float32 [directions, E]


def scan_forward(inputs: ScanInputs, sequence: Tensor, chunks: Chunks, rows: int) -> tuple[Tensor, Tensor]:
    """The outputs summed into float32 [rows, E], and what backward needs."""
    directions, width, size = inputs.A.shape
    sizes = {"L": len(sequence), "E": width, "S": size, "clouds": len(chunks.clouds) - 1}
    saved = inputs.A.new_zeros(directions * selective_scan_states(sizes))
    (states, spans), y = _states_and_spans(saved, inputs.A, chunks), saved.new_zeros(rows, width)
    _sweep(kernels.summarise, inputs, chunks, states, spans)
    _carry(states, spans, inputs.A, chunks, against=False)
    _sweep(kernels.emit, inputs, chunks, inputs.D, sequence, states, y)
    return y, saved


def _states_and_spans(saved: Tensor, A: Tensor, chunks: Chunks) -> tuple[Tensor, Tensor]:
    """Each chunk's first state and sum of steps, as views of one flat tensor."""
    directions, width, size = A.shape
    count = directions * len(chunks.table) * width
    states, spans = saved[: count * size], saved[count * size : count * (size + 1)]
    return states.view(directions, -1, width, size), spans.view(directions, -1, width)


def scan_backward(
    inputs: ScanInputs, sequence: Tensor, chunks: Chunks, saved: Tensor, dy: Tensor
) -> ScanInputs:
    """The gradients; that of BC is [directions, L, 2S]."""
    u, delta, _, A, D, bias = inputs
    states, spans = _states_and_spans(saved, A, chunks)
    d_states, dBC = torch.empty_like(states), A.new_zeros(*u.shape[:2], 2 * A.shape[2])
    shared = sequence, dy, states, d_states, A.new_empty(u.shape), torch.empty_like(states), dBC
    _sweep(kernels.backward_along, inputs, chunks, *shared)
    _carry(d_states, spans, A, chunks, against=True)
    du, d_delta = torch.empty_like(u), torch.empty_like(delta)
    dA, dD, d_bias = map(torch.zeros_like, (A, D, bias))
    _sweep(kernels.backward_against, inputs, chunks, *shared, D, spans, du, d_delta, dA, dD, d_bias)
    return ScanInputs(du, d_delta, dBC.to(u.dtype), dA, dD, d_bias)


def _sweep(kernel: Any, inputs: ScanInputs, chunks: Chunks, *arguments: Tensor) -> None:
    u, delta, BC, A, _, bias = inputs
    (directions, length, width), size, count = u.shape, A.shape[2], len(chunks.table)
    launch_tuned(
        kernel,
        sweep_tuning(kernel, size),
        length,
        lambda chosen: (count * cdiv(width, chosen["BLOCK"]), directions),
        *(u, delta, BC, BC.shape[2], A, bias, chunks.table, count, length, width, *arguments),
        S=size,
    )


@cache
def sweep_tuning(kernel: Any, size: int) -> Tuning:
    choices = tuple((("BLOCK", max(tile // size, 1)), ("num_warps", 1)) for tile in TILES)
    return Tuning(choices, ("E", "S"), tuple(name for name in kernel.arg_names if name in _SUMMED))


def _carry(states: Tensor, spans: Tensor, A: Tensor, chunks: Chunks, against: bool) -> None:
    directions, count, width, size = states.shape
    launch(
        kernels.carry,
        (len(chunks.clouds) - 1, directions, cdiv(width * size, _CARRY_BLOCK)),
        *(states, spans, A, chunks.clouds, count, width, int(against)),
        S=size,
        BLOCK=_CARRY_BLOCK,
        BATCH=CARRY_BATCH,
        num_warps=_CARRY_BLOCK // 32,
    )


def pad_axis(values: Tensor, axis: int, size: int) -> Tensor:
    """Zeros up to `size` along a negative axis."""
    missing = size - values.shape[axis]
    return functional.pad(values, (0, 0) * (-1 - axis) + (0, missing)) if missing else values


def selective_scan(*arguments: Tensor) -> tuple[Tensor, Tensor]:
    return scan_forward(*_one_direction(*arguments), len(arguments[0]))


def selective_scan_backward(dy: Tensor, saved: Tensor, *arguments: Tensor) -> tuple[Tensor, ...]:
    gradients, size = scan_backward(*_one_direction(*arguments), saved, dy), arguments[2].shape[1]
    du, d_delta, dBC, dA, dD, d_bias = (gradient[0] for gradient in gradients)
    dB, dC = (half[:, :size].clone() for half in dBC.chunk(2, dim=1))
    return du, d_delta, dA[:, :size], dB, dC, dD, d_bias


def _one_direction(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, delta_bias: Tensor, offsets: Tensor
) -> tuple[ScanInputs, Tensor, Chunks]:
    A, B, C = (pad_axis(values, -1, next_power_of_2(A.shape[1])) for values in (A, B, C))
    tensors = u, delta, torch.cat([B, C], dim=1), A.float(), D.float(), delta_bias.float()
    inputs = ScanInputs(*(tensor[None] for tensor in tensors))
    return inputs, torch.arange(len(u), device=u.device), plan_chunks(offsets, len(A), u.device)
