"""The scan, forward and backward, against mamba-ssm at the shape of each of `base`'s levels."""

from functools import partial

import torch
from torch import Tensor

from benchmarks.gpu.bench import DTYPES, Bench, Work, both_passes
from benchmarks.gpu.floors import Floors
from benchmarks.gpu.plans import BASE, scan_voxels
from feast.nn.mamba import BidirectionalMamba
from feast.ops.backend import Backend
from feast.ops.ordered_scan import ScanWeights, bidirectional_scan
from feast.ops.scan import selective_scan

_ORDERS = 3
_FLOPS_PER_EXPONENTIAL = 16  # an H100 does 128 multiply-adds in the time of 16 exponentials


def measure(bench: Bench) -> None:
    floors, levels = Floors(bench), scan_voxels(bench).levels
    for name, dtype in DTYPES.items():
        for level, width in zip(levels, BASE.widths, strict=True):
            mixer = BidirectionalMamba(width, BASE.state).to(bench.device)
            x = torch.randn(len(level.cells), mixer.out_proj.in_features, device=bench.device, dtype=dtype)
            shape = f"{name}, {_ORDERS} x {len(x)} tokens, width {x.shape[1]}"
            _compare_mixer(bench, floors, shape, mixer, x)
            _compare_bare(bench, shape, mixer.ahead.weights(), x.repeat(_ORDERS, 1))


def _compare_mixer(bench: Bench, floors: Floors, shape: str, mixer: BidirectionalMamba, x: Tensor) -> None:
    """What the model calls: gather, convolution, projections, scan and scatter, in both directions."""
    sequence = torch.cat([torch.randperm(len(x), device=x.device) for _ in range(_ORDERS)])
    offsets = torch.tensor([0, len(sequence)])
    weights = [*mixer.ahead.weights(), *mixer.behind.weights()]

    def on(backend: Backend) -> Work:
        def mix(x: Tensor, *weights: Tensor) -> Tensor:
            directions = ScanWeights(*weights[:7]), ScanWeights(*weights[7:])
            return bidirectional_scan(x, sequence, offsets, *directions, backend=backend)

        return both_passes(mix, [x, *weights], x.dtype)

    with bench.row(f"bidirectional scan, {shape}") as row:
        row["ms"] = bench.milliseconds(ours := on(bench.ours))
        # Forward reads x and writes y; backward reads x and dy and writes dx. Each needs every decay.
        exponentials = 2 * 2 * len(sequence) * x.shape[1] * BASE.state
        row |= floors.distance(ours, 5 * x.nbytes, _FLOPS_PER_EXPONENTIAL * exponentials, torch.float32)
        row["mamba_ssm_ms"] = bench.milliseconds(on(bench.peer()))
        row |= {"speedup": row["mamba_ssm_ms"] / row["ms"], "target": 2}


def _compare_bare(bench: Bench, shape: str, weights: ScanWeights, u: Tensor) -> None:
    """The recurrence alone, one way, each side in its own layout."""
    delta, (B, C) = torch.randn_like(u), torch.randn(2, len(u), BASE.state, device=u.device, dtype=u.dtype)
    with bench.row(f"selective scan, {shape}") as row:
        ours = partial(selective_scan, offsets=torch.tensor([0, len(u)]), backend=bench.ours)
        inputs = [u, delta, weights.A, B, C, weights.D, weights.dt_bias]
        row["ms"] = bench.milliseconds(both_passes(ours, inputs, u.dtype))
        from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

        def theirs(*tensors: Tensor) -> Tensor:
            return selective_scan_fn(*tensors[:-1], delta_bias=tensors[-1], delta_softplus=True)

        u, delta, B, C = (rows.T.contiguous()[None] for rows in (u, delta, B, C))
        inputs = [u, delta, weights.A, B, C, weights.D, weights.dt_bias]
        row["mamba_ssm_ms"] = bench.milliseconds(both_passes(theirs, inputs, u.dtype))
        row["speedup"] = row["mamba_ssm_ms"] / row["ms"]
