"""`group_spread` in Triton: it never stores the [n, k, C] differences that PyTorch passes over ten times."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from feast.ops.triton_launch import launch

_POINTS, _CHANNELS = 16, 64


class GroupSpread(torch.autograd.Function):
    """On contiguous tensors, in float32."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, groups: Tensor, centres: Tensor) -> Tensor:
        ctx.save_for_backward(rows, groups, centres)
        return _spread(rows, groups, centres, None, None)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, Tensor]:
        rows, groups, centres = ctx.saved_tensors
        d_rows = torch.zeros_like(rows)
        return d_rows, None, _spread(rows, groups, centres, d_out.contiguous(), d_rows)


def _spread(
    rows: Tensor, groups: Tensor, centres: Tensor, d_out: Tensor | None, d_rows: Tensor | None
) -> Tensor:
    (count, width), out = centres.shape, torch.empty_like(centres)
    launch(
        spread_kernel,
        (triton.cdiv(count, _POINTS), triton.cdiv(width, _CHANNELS)),
        *(rows, groups, centres, out, d_out, d_rows, count, width, groups.shape[1], _POINTS, _CHANNELS),
    )
    return out


@triton.jit(do_not_specialize=["count"])
def spread_kernel(
    rows: tl.tensor,
    groups: tl.tensor,
    centres: tl.tensor,
    out: tl.tensor,
    d_out: tl.tensor,
    d_rows: tl.tensor,
    count: tl.tensor,
    width: tl.tensor,
    K: tl.constexpr,
    POINTS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """`out` gets the spread. Given `d_out`, it gets the centres' gradient, and `d_rows` gains the rows'."""
    points = tl.program_id(0).to(tl.int64) * POINTS + tl.arange(0, POINTS)[:, None]
    channels = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    own, live = points * width + channels, (points < count) & (channels < width)
    centre = tl.load(centres + own, live, other=0.0)
    if d_out is not None:
        slope = tl.load(d_out + own, live, other=0.0) * (2 / K)
    total = tl.zeros((POINTS, CHANNELS), tl.float32)
    for member in range(K):
        places = tl.load(groups + points * K + member, points < count, other=0) * width + channels
        difference = tl.load(rows + places, live, other=0.0) - centre
        if d_out is None:
            total += difference * difference * (1 / K)
        else:
            tl.atomic_add(d_rows + places, slope * difference, live, sem="relaxed")
            total -= slope * difference
    tl.store(out + own, total, live)
