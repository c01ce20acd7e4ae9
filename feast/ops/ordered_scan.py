"""The core of a bidirectional Mamba mixer, run along given orders of the points."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from feast.ops import reference
from feast.ops.backend import Backend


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


def bidirectional_scan(
    x: Tensor,
    sequence: Tensor,
    offsets: Tensor,
    forward: ScanWeights,
    backward: ScanWeights,
    *,
    backend: Backend,
) -> Tensor:
    ahead = _reference_direction(x, sequence, offsets, forward)
    return ahead + _reference_direction(x, sequence.flip(0), len(sequence) - offsets.flip(0), backward)


def _reference_direction(x: Tensor, sequence: Tensor, offsets: Tensor, weights: ScanWeights) -> Tensor:
    rank, states = weights.dt_proj.shape[1], weights.A.shape[1]
    ordered = x.index_select(0, sequence)
    u = functional.silu(reference.causal_conv(ordered, weights.conv_weight, weights.conv_bias, offsets))
    low_rank_delta, B, C = (u @ weights.x_proj.T).split([rank, states, states], dim=1)
    delta = low_rank_delta @ weights.dt_proj.T
    y = reference.selective_scan(u, delta, weights.A, B, C, weights.D, weights.dt_bias, offsets)
    return torch.zeros_like(x).index_add(0, sequence, y.to(x.dtype))
