"""`group_spread` in Triton: it never stores the [n, k, C] differences that PyTorch passes over ten times."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from feast.ops.on_triton.launch import launch

_POINTS, _CHANNELS = 16, 64


def group_spread(rows: Tensor, groups: Tensor, centres: Tensor) -> Tensor:
    return _spread(rows.float(), groups, centres.float(), None, None)


def group_spread_backward(
    d_out: Tensor, rows: Tensor, groups: Tensor, centres: Tensor
) -> tuple[Tensor, Tensor]:
    d_rows = torch.zeros_like(rows, dtype=torch.float32)
    return d_rows, _spread(rows.float(), groups, centres.float(), d_out.float(), d_rows)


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
