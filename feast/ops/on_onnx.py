"""The operators as graphs of standard ONNX operators, for one cloud. `torch.onnx.export` calls these."""

from itertools import pairwise
from typing import Any

import torch
from onnxscript import FLOAT, graph, opset18, script

import feast.ops.library  # noqa: F401  (it registers the operators)

OPSET = 18
op: Any = opset18  # its annotations leave out the Python lists that it takes as constants
Value = Any  # a tensor in the graph that is being built
Floats: Any = FLOAT[...]  # type: ignore[misc]  # of any shape


def submanifold_conv(features: Value, weight: Value, table: Value, backend: str) -> Value:
    """Nine taps at a time, which bounds the memory. An absent neighbour, -1, reads the appended zeros."""
    padded = op.Pad(features, [0, 0, 1, 0])
    products = [
        op.MatMul(op.Flatten(op.Gather(padded, rows)), op.Flatten(taps, axis=2))
        for rows, taps in zip(
            op.Split(table, axis=1, num_outputs=3), op.Split(weight, axis=0, num_outputs=3), strict=True
        )
    ]
    return op.Sum(*products)


def bidirectional_scan(
    x: Value,
    sequence: Value,
    offsets: Value,
    conv_weight: Value,
    conv_bias: Value,
    x_proj: Value,
    dt_proj: Value,
    dt_bias: Value,
    A: Value,
    D: Value,
    backend: str,
) -> tuple[Value, Value]:
    """The two directions run side by side, on the first axis."""
    rank, (_, width, states) = dt_proj.shape[2], A.shape
    both = op.Concat(
        op.Unsqueeze(sequence, [0]),
        op.Unsqueeze(op.Slice(sequence, [-1], [-(2**62)], [0], [-1]), [0]),
        axis=0,
    )
    channels = op.Reshape(op.Transpose(op.Gather(x, both), perm=[0, 2, 1]), [1, 2 * width, -1])
    taps, bias = op.Reshape(conv_weight, [2 * width, 1, -1]), op.Reshape(conv_bias, [-1])
    convolved = op.Conv(channels, taps, bias, group=2 * width, pads=[conv_weight.shape[2] - 1, 0])
    convolved = op.Reshape(convolved, [2, width, -1])
    u = op.Mul(convolved, op.Sigmoid(convolved))
    projected, bounds = op.MatMul(x_proj, u), (0, rank, rank + states, rank + 2 * states)
    low_rank, B, C = (op.Slice(projected, [start], [stop], [1]) for start, stop in pairwise(bounds))
    step = op.Softplus(op.Add(op.MatMul(dt_proj, low_rank), op.Unsqueeze(dt_bias, [2])))
    by_token = [op.Transpose(rows, perm=[2, 0, 1]) for rows in (step, op.Mul(step, u), B, C, u)]
    last_state, scanned = _recurrence(A, *by_token[:4])
    y = op.Add(scanned, op.Mul(by_token[4], D))
    targets = op.Reshape(op.Transpose(both), [-1, 1])
    summed = op.ScatterND(op.ConstantOfShape(op.Shape(x)), targets, op.Flatten(y, axis=2), reduction="add")
    return summed, op.Reshape(last_state, [-1])


@script(default_opset=op)
def _recurrence(A: Floats, steps: Floats, drives: Floats, Bs: Floats, Cs: Floats) -> tuple[Floats, Floats]:
    @graph()
    def one_token(state: Floats, step: Floats, drive: Floats, B: Floats, C: Floats) -> tuple[Floats, Floats]:
        decayed = state * op.Exp(op.Unsqueeze(step, [2]) * A)
        after = decayed + op.Unsqueeze(drive, [2]) * op.Unsqueeze(B, [1])
        return after, op.Squeeze(op.MatMul(after, op.Unsqueeze(C, [2])), [2])

    start = op.ConstantOfShape(op.Shape(A))
    last, outputs = op.Scan(start, steps, drives, Bs, Cs, body=one_token, num_scan_inputs=4)
    return last, outputs


def stable_sort(values: Value, stable: bool = True, dim: int = -1, descending: bool = False) -> Value:
    """TopK puts equal values in the order of their indices."""
    return op.TopK(values, op.Gather(op.Shape(values), [dim]), axis=dim, largest=int(descending))


TRANSLATIONS: dict[Any, Any] = {
    torch.ops.aten.sort.stable: stable_sort,
    torch.ops.feast.submanifold_conv.default: submanifold_conv,
    torch.ops.feast.bidirectional_scan.default: bidirectional_scan,
}
