"""The core of a bidirectional Mamba mixer, run along given orders of the points."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from feast.ops import reference
from feast.ops.backend import Backend, Requested
from feast.ops.checks import backend_for, check_indices, check_offsets, check_shapes


@dataclass(frozen=True)
class ScanWeights:
    """One direction's parameters, for width E, step rank R and state size S."""

    conv_weight: Tensor  # [E, 4]; the last tap is the point itself
    conv_bias: Tensor  # [E]
    x_proj: Tensor  # [R + 2S, E]
    dt_proj: Tensor  # [E, R]
    dt_bias: Tensor  # [E]
    A: Tensor  # [E, S], that is -exp(A_log)
    D: Tensor  # [E]

    def stacked_with(self, other: "ScanWeights") -> "ScanWeights":
        """Both directions' parameters, along a new first axis."""
        return ScanWeights(*(torch.stack([getattr(self, name), getattr(other, name)]) for name in _AXES))


_AXES = {
    "conv_weight": "E 4",
    "conv_bias": "E",
    "x_proj": "R+2S E",
    "dt_proj": "E R",
    "dt_bias": "E",
    "A": "E S",
    "D": "E",
}


def bidirectional_scan(
    x: Tensor,
    sequence: Tensor,
    offsets: Tensor,
    forward: ScanWeights,
    backward: ScanWeights,
    *,
    backend: Requested | None = None,
) -> Tensor:
    """Scan x[sequence] both ways and sum every output into the row of x [N, E] that it came from.

    `sequence`, int64 [L], may name a row any number of times. `offsets`, int64 [clouds + 1] on the CPU,
    delimits the clouds within it. A direction is: causal convolution, SiLU, x_proj, dt_proj, selective scan.
    """
    backend = backend_for(backend, x)
    _check_arguments(x, sequence, offsets, forward, backward, backend)
    if backend == "numba":
        from feast.ops.ordered_scan import on_numba

        return on_numba.bidirectional_scan(x, sequence, offsets, forward, backward)
    if backend == "triton" and len(sequence):
        from feast.ops.ordered_scan import on_triton

        return on_triton.bidirectional_scan(x, sequence, offsets, forward, backward)
    if backend == "extensions" and len(sequence):
        from feast.ops.ordered_scan import on_mamba_ssm

        return on_mamba_ssm.bidirectional_scan(x, sequence, offsets, forward, backward)
    wide = reference.widened(x)
    ahead = _reference_direction(wide, sequence, offsets, forward)
    behind = _reference_direction(wide, sequence.flip(0), len(sequence) - offsets.flip(0), backward)
    return (ahead + behind).to(x.dtype)


def _check_arguments(
    x: Tensor,
    sequence: Tensor,
    offsets: Tensor,
    forward: ScanWeights,
    backward: ScanWeights,
    backend: Backend,
) -> None:
    weights = {
        f"{direction}.{name}": (getattr(values, name), axes)
        for direction, values in (("forward", forward), ("backward", backward))
        for name, axes in _AXES.items()
    }
    sizes = check_shapes(backend, x=(x, "N E"), sequence=(sequence, "L"), **weights)
    if sizes["R+2S"] != sizes["R"] + 2 * sizes["S"]:
        raise ValueError(f"x_proj has {sizes['R+2S']} rows, not R + 2S = {sizes['R'] + 2 * sizes['S']}")
    check_offsets(offsets, len(sequence))
    check_indices("sequence", sequence, torch.int64, range(len(x)))


def _reference_direction(x: Tensor, sequence: Tensor, offsets: Tensor, weights: ScanWeights) -> Tensor:
    rank, states = weights.dt_proj.shape[1], weights.A.shape[1]
    ordered = x.index_select(0, sequence)
    u = functional.silu(reference.causal_conv(ordered, weights.conv_weight, weights.conv_bias, offsets))
    low_rank_delta, B, C = (u @ weights.x_proj.T).split([rank, states, states], dim=1)
    delta = low_rank_delta @ weights.dt_proj.T
    y = reference.selective_scan(u, delta, weights.A, B, C, weights.D, weights.dt_bias, offsets)
    return torch.zeros_like(x).index_add(0, sequence, y.to(x.dtype))
