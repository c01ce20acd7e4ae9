"""Batch norm, RMSNorm and Mamba's gate for labelling, in one pass each.

They also fix the rounding. An order by feature turns a last bit into other labels for up to 1% of the points,
so stored weights keep their labels only while this arithmetic stays as it is.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from feast.ops.simd.buffers import as_array, empty_rows
from feast.ops.simd.elementary import sigmoid
from feast.ops.simd.parallel import row_blocks, run_tasks
from feast.ops.simd.vector import (
    LANES,
    Vector,
    inlined,
    kernel,
    lane_sum,
    load,
    sqrt,
    store,
    where_less,
    zero,
)
from preprocess.arrays import Float32


def batch_norm(rows: Tensor, mean: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return _by_blocks(_normalise, [rows], as_array(torch.stack([mean, scale, bias])))


def rectify(rows: Tensor, mean: Tensor, scale: Tensor, bias: Tensor, residual: Tensor | None) -> Tensor:
    """relu(batch_norm(rows) + residual) in place of `rows`, which are dense and of whole vectors."""
    terms, own = as_array(torch.stack([mean, scale, bias])), rows.detach().numpy()
    added = None if residual is None else as_array(residual)
    run_tasks(_rectify, [(own[b], None if added is None else added[b], terms) for b in row_blocks(rows)])
    return rows


def rms_norm(rows: Tensor, weight: Tensor, eps: float) -> Tensor:
    return _by_blocks(_rms_norm, [rows], as_array(weight), eps)


def gated(rows: Tensor, gate: Tensor) -> Tensor:
    return _by_blocks(_gate, [rows, gate])


def _by_blocks(compute: Callable[..., None], inputs: list[Tensor], *shared: object) -> Tensor:
    out = empty_rows(*inputs[0].shape)
    arrays = [as_array(tensor) for tensor in (*inputs, out)]
    run_tasks(compute, [(*(array[block] for array in arrays), *shared) for block in row_blocks(out)])
    return out


@kernel
def _normalise(rows: Float32, out: Float32, terms: Float32) -> None:
    for row in range(len(rows)):
        for start in range(0, rows.shape[1], LANES):
            c = min(start, rows.shape[1] - LANES)  # a ragged last vector overlaps the one before
            store(out, (row, c), _normalised(rows, row, c, terms))


@kernel
def _rectify(rows: Float32, added: Float32 | None, terms: Float32) -> None:
    for row in range(len(rows)):
        for c in range(0, rows.shape[1], LANES):
            values = _normalised(rows, row, c, terms)
            if added is not None:
                values += load(added, (row, c))
            store(rows, (row, c), where_less(values, 0.0, 0.0, values))


@inlined
def _normalised(rows: Float32, row: int, c: int, terms: Float32) -> Vector:
    return (load(rows, (row, c)) - load(terms, (0, c))) * load(terms, (1, c)) + load(terms, (2, c))


@kernel
def _rms_norm(rows: Float32, out: Float32, weight: Float32, eps: float) -> None:
    for row in range(len(rows)):
        squares = zero()
        for c in range(0, rows.shape[1], LANES):
            squares += load(rows, (row, c)) * load(rows, (row, c))
        scale = 1.0 / sqrt(lane_sum(squares) * (1 / rows.shape[1]) + eps)
        for c in range(0, rows.shape[1], LANES):
            store(out, (row, c), load(rows, (row, c)) * scale * load(weight, (c,)))


@kernel
def _gate(rows: Float32, gate: Float32, out: Float32) -> None:
    for row in range(len(rows)):
        for c in range(0, rows.shape[1], LANES):
            z = load(gate, (row, c))
            store(out, (row, c), load(rows, (row, c)) * z * sigmoid(z))
