"""Submanifold convolution on the CPU: for each block of output rows, one gathered product a tap."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from feast.ops.neighbours import derive
from feast.ops.simd.buffers import as_array, pad_columns, whole_vectors, zeros
from feast.ops.simd.matmul import add_product
from feast.ops.simd.outer import TILE_ROWS, add_outer_products
from feast.ops.simd.parallel import run_tasks
from feast.ops.simd.vector import kernel
from preprocess.arrays import Float32, Int32, Int64

_BLOCK_ROWS = 512  # in Z-order a block's rows and their neighbours stay in cache from tap to tap
_TASK_PRODUCTS = 2**21  # rows x Cin x Cout that repay starting a task
_MOST_SHARES = 8  # partial sums of the weights' gradient


class Pairs(NamedTuple):
    """The table's entries that exist, by block of output rows, then by tap."""

    sources: Int32  # [pairs]
    targets: Int32  # [pairs]
    bounds: Int64  # [blocks, taps + 1] where each tap's pairs start


def list_pairs(table: Tensor) -> Pairs:
    entries = as_array(table)
    room = int(np.count_nonzero(entries >= 0)) + 1
    bounds = np.empty((-(-len(entries) // _BLOCK_ROWS), entries.shape[1] + 1), np.int64)
    pairs = Pairs(np.empty(room, np.int32), np.empty(room, np.int32), bounds)
    _fill_pairs(entries, pairs)
    return pairs


@kernel
def _fill_pairs(table: Int32, pairs: Pairs) -> None:
    count = 0
    for block in range(len(pairs.bounds)):
        pairs.bounds[block, 0] = count
        for tap in range(table.shape[1]):
            for row in range(block * _BLOCK_ROWS, min((block + 1) * _BLOCK_ROWS, len(table))):
                # Writing always, into one spare slot at worst, avoids a branch that cannot be predicted.
                pairs.sources[count], pairs.targets[count] = table[row, tap], row
                count += table[row, tap] >= 0
            pairs.bounds[block, tap + 1] = count


def submanifold_conv(features: Tensor, weight: Tensor, table: Tensor) -> Tensor:
    pairs, (_, inputs, outputs) = derive(list_pairs, table), weight.shape
    out = zeros(len(features), whole_vectors(outputs))
    shared = as_array(features), as_array(pad_columns(weight)), np.arange(inputs, dtype=np.int32), out
    parts = len(features) * inputs * out.shape[1] // _TASK_PRODUCTS
    run_tasks(_convolve_blocks, [(part, *shared) for part in _split(pairs, parts)])
    return torch.from_numpy(out[:, :outputs])


def submanifold_conv_backward(
    d_output: Tensor, features: Tensor, weight: Tensor, table: Tensor
) -> tuple[Any, ...]:
    """The table is symmetric, so the transposed convolution is the one with mirrored taps."""
    return (
        lambda: submanifold_conv(d_output, weight.flip(0).mT, table),
        lambda: _weight_gradient(features, d_output, derive(list_pairs, table)),
    )


def _weight_gradient(features: Tensor, d_output: Tensor, pairs: Pairs) -> Tensor:
    (rows, inputs), outputs, taps = features.shape, d_output.shape[1], pairs.bounds.shape[1] - 1
    # The shares depend on sizes alone, not on the thread count, and together are smaller than d_output.
    parts = _split(pairs, min(rows // max(taps * inputs, 8 * _BLOCK_ROWS), _MOST_SHARES))
    shared = as_array(pad_columns(features, TILE_ROWS)), as_array(pad_columns(d_output))
    shares = zeros(len(parts), taps, shared[0].shape[1], shared[1].shape[1])
    groups = min(max(rows * inputs * outputs // (_TASK_PRODUCTS * len(parts)), 1), taps)
    tasks = [
        (part, taps * group // groups, taps * (group + 1) // groups, *shared, share)
        for part, share in zip(parts, shares, strict=True)
        for group in range(groups)
    ]
    run_tasks(_correlate_blocks, tasks)
    return torch.from_numpy((shares.sum(axis=0) if len(shares) > 1 else shares[0])[:, :inputs, :outputs])


def _split(pairs: Pairs, parts: int) -> list[Pairs]:
    """About so many parts of whole blocks; at least one."""
    blocks = len(pairs.bounds)
    parts = max(min(parts, blocks), 1)
    cuts = [blocks * part // parts for part in range(parts + 1)]
    return [pairs._replace(bounds=pairs.bounds[start:stop]) for start, stop in pairwise(cuts)]


@kernel
def _convolve_blocks(pairs: Pairs, features: Float32, weight: Float32, channels: Int32, out: Float32) -> None:
    for block in range(len(pairs.bounds)):
        for tap in range(len(weight)):
            start, stop = pairs.bounds[block, tap], pairs.bounds[block, tap + 1]
            sources, targets = pairs.sources[start:stop], pairs.targets[start:stop]
            add_product(out, targets, features, sources, channels, weight[tap], channels)


@kernel
def _correlate_blocks(
    pairs: Pairs, first_tap: int, stop_tap: int, features: Float32, d_output: Float32, d_weight: Float32
) -> None:
    for block in range(len(pairs.bounds)):
        for tap in range(first_tap, stop_tap):
            start, stop = pairs.bounds[block, tap], pairs.bounds[block, tap + 1]
            sources, targets = pairs.sources[start:stop], pairs.targets[start:stop]
            add_outer_products(d_weight[tap], features, sources, d_output, targets)
