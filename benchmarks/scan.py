"""The selective scan against mambapy on one core, then the fused bidirectional scan at the model's sizes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.table import Table
from benchmarks.timing import median_seconds
from feast.ops.ordered_scan import ScanWeights, bidirectional_scan
from feast.ops.scan import selective_scan
from tests.ops.mambapy_oracle import direction_weights, mambapy_scan, offsets_of, scan_inputs

SCAN_SIZES = [(16_384, 256, 16), (65_536, 32, 8)]  # length, width, states
MIXER_SIZES = [(120_000, 16, 8), (30_000, 64, 8), (5_000, 192, 8), (90_000, 64, 16), (5_000, 1024, 16)]
COMPARED = ["forward", "theirs", "gain", "backward", "theirs", "gain"]
_REPEATS = 3


def pass_milliseconds(operator: Callable[..., Tensor], inputs: list[Tensor]) -> tuple[float, float]:
    """Forward, recording the graph, and backward alone."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    forward = median_seconds(lambda: operator(*inputs), _REPEATS)
    output = operator(*inputs)
    d_output = torch.randn_like(output)
    backward = median_seconds(
        lambda: torch.autograd.grad(output, inputs, d_output, retain_graph=True), _REPEATS
    )
    return 1e3 * forward, 1e3 * backward


def comparison(ours: tuple[float, float], theirs: tuple[float, float]) -> list[str]:
    """The cells under COMPARED."""
    return [
        cell for a, b in zip(ours, theirs, strict=True) for cell in (f"{a:.1f}", f"{b:.1f}", f"{b / a:.1f}x")
    ]


def compare_scan(length: int, width: int, states: int) -> list[str]:
    inputs, offsets = scan_inputs(length, width, states), offsets_of([length])
    ours = pass_milliseconds(partial(selective_scan, offsets=offsets, backend="numba"), inputs)
    theirs = pass_milliseconds(partial(mambapy_scan, offsets=offsets), inputs)
    return [f"{length:,}", str(width), str(states), *comparison(ours, theirs)]


def time_mixer(points: int, width: int, states: int) -> list[str]:
    sequence, offsets = torch.cat([torch.randperm(points) for _ in range(3)]), offsets_of([3 * points])

    def mix(x: Tensor, *weights: Tensor) -> Tensor:
        directions = ScanWeights(*weights[:7]), ScanWeights(*weights[7:])
        return bidirectional_scan(x, sequence, offsets, *directions, backend="numba")

    weights = [weight for _ in range(2) for weight in direction_weights(width, states, -(-width // 32))]
    forward, backward = pass_milliseconds(mix, [torch.randn(points, width), *weights])
    return [f"{points:,}", str(width), str(states), f"{forward:.1f}", f"{backward:.1f}"]


def measure(root: Path) -> list[Table]:
    """The inputs are random, so `root` is not read."""
    torch.manual_seed(0)
    return [
        Table(
            "The selective scan against mambapy, in ms",
            ["length", "width", "states", *COMPARED],
            [compare_scan(*size) for size in SCAN_SIZES],
        ),
        Table(
            "The fused scan, both ways along three random orders, in ms",
            ["voxels", "width", "states", "forward", "backward"],
            [time_mixer(*size) for size in MIXER_SIZES],
        ),
    ]
