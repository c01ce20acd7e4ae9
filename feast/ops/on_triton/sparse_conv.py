"""Submanifold convolution in Triton, as matrix products on rows gathered inside the kernel.

Nothing is added atomically, so results repeat to the bit. Kernels are specialised on widths, never on rows.
"""

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from feast.ops.neighbours import derive
from feast.ops.on_triton.launch import Tuning, launch_tuned
from feast.ops.on_triton.sparse_conv_plan import TAPS, TILE, ConvPlan, TapPairs, Tiles

# The weight gradient is summed in parts, to fill the device. The parts should stay in its L2 cache.
_MOST_PARTS, _ROWS_WORTH_A_PART, _MOST_PARTIAL_ELEMENTS = 64, 256, 2**23


def submanifold_conv(features: Tensor, weight: Tensor, table: Tensor) -> Tensor:
    return _convolve(features, weight.to(features.dtype), derive(ConvPlan, table).tiles, adjoint=False)


def submanifold_conv_backward(
    d_out: Tensor, features: Tensor, weight: Tensor, table: Tensor
) -> tuple[Any, ...]:
    plan = derive(ConvPlan, table)
    return (
        lambda: _convolve(d_out, weight.to(features.dtype), plan.tiles, adjoint=True),
        lambda: _weight_gradient(features, d_out, plan.pairs),
    )


def _convolve(features: Tensor, weight: Tensor, tiles: Tiles, *, adjoint: bool) -> Tensor:
    out = features.new_empty(len(features), weight.shape[1 if adjoint else 2])
    settings = convolve_settings(features.shape[1], out.shape[1], features.dtype)
    programs = len(tiles.counts) * triton.cdiv(out.shape[1], settings["BLOCK_OUT"])
    launch_tuned(
        convolve_kernel,
        _tuning(4, 8),
        len(out),
        (programs,),
        *(features, weight, out, tiles.rows, tiles.counts, tiles.taps, tiles.sources, len(out)),
        ADJOINT=adjoint,
        **settings,
    )
    return out


def _weight_gradient(features: Tensor, d_out: Tensor, pairs: TapPairs) -> Tensor:
    (size, inputs), outputs = features.shape, d_out.shape[1]
    settings = weight_gradient_settings(inputs, outputs, features.dtype)
    affordable = _MOST_PARTIAL_ELEMENTS // (27 * inputs * outputs)
    parts = max(1, min(_MOST_PARTS, size // _ROWS_WORTH_A_PART, affordable))
    partial = features.new_empty(parts, 27, inputs, outputs, dtype=torch.float32)
    blocks = triton.cdiv(inputs, settings["BLOCK_IN"]) * triton.cdiv(outputs, settings["BLOCK_OUT"])
    is_large = settings["BLOCK_IN"] * settings["BLOCK_OUT"] > 64 * 128
    launch_tuned(
        weight_gradient_kernel,
        _tuning(8) if is_large else _tuning(4, 8),
        size,
        (blocks, parts, 27),
        *(features, d_out, partial, pairs.counts, pairs.targets, pairs.sources, size),
        **settings,
    )
    return partial.sum(0)


def convolve_settings(inputs: int, outputs: int, dtype: torch.dtype) -> dict[str, Any]:
    depth, breadth = (32, 64) if dtype == torch.float32 else (64, 128)
    blocks = {"TILE": TILE, "BLOCK_IN": _block(inputs, depth), "BLOCK_OUT": _block(outputs, breadth)}
    return _common_settings(inputs, outputs, dtype) | blocks


def weight_gradient_settings(inputs: int, outputs: int, dtype: torch.dtype) -> dict[str, Any]:
    depth, breadth = (32, 64) if dtype == torch.float32 else (64, 128)
    blocks = {"PAIRS": depth, "BLOCK_IN": _block(inputs, breadth), "BLOCK_OUT": _block(outputs, breadth)}
    return _common_settings(inputs, outputs, dtype) | blocks


def _common_settings(inputs: int, outputs: int, dtype: torch.dtype) -> dict[str, Any]:
    # Not `allow_tf32`, which raises once the newer switch has been used.
    rounded = dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32"
    return {"INPUTS": inputs, "OUTPUTS": outputs, "PRECISION": "tf32" if rounded else "ieee"}


@cache
def _tuning(*warps: int) -> Tuning:
    """Indices are fetched ahead of the rows that they name, and the two share the stages."""
    choices = tuple((("num_warps", count), ("num_stages", stages)) for count in warps for stages in (5, 3))
    return Tuning(choices, ("INPUTS", "OUTPUTS", "PRECISION"))


def _block(width: int, most: int) -> int:
    """A power of two from 16 to `most`. It is above 64 only if it wastes no channel."""
    return most if width % most == 0 else min(most, 64, max(16, triton.next_power_of_2(width)))


@triton.jit
def _gather(matrix: tl.tensor, rows: tl.tensor, channels: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    """matrix[rows, channels], with zeros for a row of -1 and past the last channel."""
    wanted = (rows >= 0)[:, None] & (channels < WIDTH)[None, :]
    return tl.load(matrix + rows.to(tl.int64)[:, None] * WIDTH + channels[None, :], wanted, other=0.0)


@triton.jit(do_not_specialize=["size"])
def convolve_kernel(
    features: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    counts: tl.tensor,
    taps: tl.tensor,
    sources: tl.tensor,
    size: tl.tensor,
    ADJOINT: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
) -> None:
    """One tile's block of output channels.

    The table is symmetric, so the input's gradient is the same convolution with each tap's weight taken from
    the opposite tap and transposed: that is ADJOINT.
    """
    in_blocks: tl.constexpr = (INPUTS + BLOCK_IN - 1) // BLOCK_IN
    out_blocks: tl.constexpr = (OUTPUTS + BLOCK_OUT - 1) // BLOCK_OUT
    tile, lanes = (tl.program_id(0) // out_blocks).to(tl.int64), tl.arange(0, TILE)
    outs = tl.program_id(0) % out_blocks * BLOCK_OUT + tl.arange(0, BLOCK_OUT)
    total = tl.zeros((TILE, BLOCK_OUT), tl.float32)
    # One `for` over taps and channels together: Triton prefetches only within the innermost `for`.
    for step in range(tl.load(counts + tile) * in_blocks):
        slot = tile * TAPS + step // in_blocks
        ins = step % in_blocks * BLOCK_IN + tl.arange(0, BLOCK_IN)
        tap = tl.load(taps + slot)
        if ADJOINT:
            places = ((TAPS - 1 - tap) * OUTPUTS + outs[None, :]) * INPUTS + ins[:, None]
        else:
            places = (tap * INPUTS + ins[:, None]) * OUTPUTS + outs[None, :]
        matrix = tl.load(weight + places, (ins < INPUTS)[:, None] & (outs < OUTPUTS)[None, :], other=0.0)
        gathered = _gather(features, tl.load(sources + slot * TILE + lanes), ins, INPUTS)
        total = tl.dot(gathered, matrix, total, input_precision=PRECISION)
    live = tile * TILE + lanes < size
    targets = tl.load(rows + tile * TILE + lanes, live, other=0)
    tl.store(
        out + targets[:, None] * OUTPUTS + outs[None, :],
        total.to(out.dtype.element_ty),
        live[:, None] & (outs < OUTPUTS)[None, :],
    )


@triton.jit(do_not_specialize=["size"])
def weight_gradient_kernel(
    features: tl.tensor,
    d_out: tl.tensor,
    partial: tl.tensor,
    counts: tl.tensor,
    targets: tl.tensor,
    sources: tl.tensor,
    size: tl.tensor,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
    PAIRS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
) -> None:
    """A block of features[sources].T @ d_out[targets], over one part of one tap's pairs."""
    out_blocks: tl.constexpr = (OUTPUTS + BLOCK_OUT - 1) // BLOCK_OUT
    ins = tl.program_id(0) // out_blocks * BLOCK_IN + tl.arange(0, BLOCK_IN)
    outs = tl.program_id(0) % out_blocks * BLOCK_OUT + tl.arange(0, BLOCK_OUT)
    # The central tap has the most pairs, so it starts first.
    part, tap = tl.program_id(1), (tl.program_id(2) + TAPS // 2) % TAPS
    count, first = tl.load(counts + tap), tap.to(tl.int64) * size
    total = tl.zeros((BLOCK_IN, BLOCK_OUT), tl.float32)
    for chunk in range(part, tl.cdiv(count, PAIRS), tl.num_programs(1)):
        pairs = chunk * PAIRS + tl.arange(0, PAIRS)
        inputs = _gather(features, tl.load(sources + first + pairs, pairs < count, other=-1), ins, INPUTS)
        slopes = _gather(d_out, tl.load(targets + first + pairs, pairs < count, other=-1), outs, OUTPUTS)
        total = tl.dot(tl.trans(inputs), slopes, total, input_precision=PRECISION)
    places = ((part * TAPS + tap).to(tl.int64) * INPUTS + ins[:, None]) * OUTPUTS + outs[None, :]
    tl.store(partial + places, total, (ins < INPUTS)[:, None] & (outs < OUTPUTS)[None, :])
