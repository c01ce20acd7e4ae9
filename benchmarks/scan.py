"""The selective scan against mambapy on one core, then the fused bidirectional scan at the model's sizes."""

import argparse
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchmarks.timing import median_seconds
from feast.ops.backend import set_threads
from feast.ops.ordered_scan import ScanWeights, bidirectional_scan
from feast.ops.scan import selective_scan
from tests.ops.mambapy_oracle import direction_weights, mambapy_scan, offsets_of, scan_inputs

SCAN_SIZES = [(16_384, 256, 16), (65_536, 32, 8)]  # length, width, states
MIXER_SIZES = [(120_000, 16, 8), (30_000, 64, 8), (5_000, 192, 8), (90_000, 64, 16), (5_000, 1024, 16)]


def pass_milliseconds(
    operator: Callable[..., Tensor], inputs: list[Tensor], repeats: int
) -> tuple[float, float]:
    """Forward, recording the graph, and backward alone."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    forward = median_seconds(lambda: operator(*inputs), repeats)
    output = operator(*inputs)
    d_output = torch.randn_like(output)
    backward = median_seconds(
        lambda: torch.autograd.grad(output, inputs, d_output, retain_graph=True), repeats
    )
    return 1e3 * forward, 1e3 * backward


def comparison(ours: tuple[float, float], theirs: tuple[float, float]) -> str:
    passes = zip(("forward", "backward"), ours, theirs, strict=True)
    return "; ".join(f"{name} {a:.1f} against {b:.1f} ms, {b / a:.1f}x" for name, a, b in passes)


def compare_scan(length: int, width: int, states: int, repeats: int) -> None:
    inputs, offsets = scan_inputs(length, width, states), offsets_of([length])
    ours = pass_milliseconds(partial(selective_scan, offsets=offsets, backend="numba"), inputs, repeats)
    theirs = pass_milliseconds(partial(mambapy_scan, offsets=offsets), inputs, repeats)
    print(f"  L {length}, E {width}, S {states}: {comparison(ours, theirs)}")


def time_mixer(points: int, width: int, states: int, repeats: int) -> None:
    sequence, offsets = torch.cat([torch.randperm(points) for _ in range(3)]), offsets_of([3 * points])

    def mix(x: Tensor, *weights: Tensor) -> Tensor:
        directions = ScanWeights(*weights[:7]), ScanWeights(*weights[7:])
        return bidirectional_scan(x, sequence, offsets, *directions, backend="numba")

    weights = [weight for _ in range(2) for weight in direction_weights(width, states, -(-width // 32))]
    forward, backward = pass_milliseconds(mix, [torch.randn(points, width), *weights], repeats)
    print(f"  N {points}, E {width}, S {states}: forward {forward:.1f} ms; backward {backward:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    set_threads(arguments.threads)
    torch.manual_seed(0)
    print("selective_scan against mambapy")
    for size in SCAN_SIZES:
        compare_scan(*size, arguments.repeats)
    print("bidirectional_scan, three random orders of one cloud")
    for size in MIXER_SIZES:
        time_mixer(*size, arguments.repeats)
    print(f"threads: {torch.get_num_threads()}")


if __name__ == "__main__":
    main()
