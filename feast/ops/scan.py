"""Mamba's selective scan over packed sequences."""

from torch import Tensor

from feast.ops import reference
from feast.ops.backend import Backend


def selective_scan(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor,
    delta_bias: Tensor,
    offsets: Tensor,
    *,
    reverse: bool = False,
    backend: Backend,
) -> Tensor:
    if reverse:
        u, delta, B, C = (rows.flip(0) for rows in (u, delta, B, C))
        return reference.selective_scan(u, delta, A, B, C, D, delta_bias, len(u) - offsets.flip(0)).flip(0)
    return reference.selective_scan(u, delta, A, B, C, D, delta_bias, offsets)
