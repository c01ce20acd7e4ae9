"""A bidirectional Mamba-1 mixer over several orders of the same rows. Parameter names follow mamba-ssm."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from feast.data.batch import Level
from feast.nn.ordering import ScanOrder, scan_order
from feast.ops.layers import gated, linear
from feast.ops.ordered_scan import ScanWeights, bidirectional_scan

_EXPANSION, _CONV_TAPS = 2, 4
_STEP_RANGE = (0.001, 0.1)


class ScanDirection(nn.Module):
    def __init__(self, inner: int, rank: int, state: int) -> None:
        super().__init__()
        self.conv1d = nn.Conv1d(inner, inner, _CONV_TAPS, groups=inner)
        self.x_proj = nn.Linear(inner, rank + 2 * state, bias=False)
        self.dt_proj = nn.Linear(rank, inner)
        self.A_log = nn.Parameter(torch.arange(1.0, state + 1).log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner))
        steps = torch.empty(inner).uniform_(*map(math.log, _STEP_RANGE)).exp()
        self.dt_proj.bias = nn.Parameter(steps.expm1().log())  # softplus of this is the step

    def weights(self) -> ScanWeights:
        assert self.conv1d.bias is not None
        return ScanWeights(
            conv_weight=self.conv1d.weight.squeeze(1),
            conv_bias=self.conv1d.bias,
            x_proj=self.x_proj.weight,
            dt_proj=self.dt_proj.weight,
            dt_bias=self.dt_proj.bias,
            A=-self.A_log.exp(),
            D=self.D,
        )


class BidirectionalMamba(nn.Module):
    """The two directions are summed and a row's visits averaged. Projections and gate run once a row."""

    def __init__(self, width: int, state: int, expansion: int = _EXPANSION) -> None:
        super().__init__()
        inner, rank = expansion * width, math.ceil(width / 16)
        self.in_proj = nn.Linear(width, 2 * inner, bias=False)
        self.ahead, self.behind = ScanDirection(inner, rank, state), ScanDirection(inner, rank, state)
        self.out_proj = nn.Linear(inner, width, bias=False)

    def forward(self, rows: Tensor, order: ScanOrder) -> Tensor:
        # Two products: each half is contiguous, and without gradients one is gone before the other comes.
        to_values, to_gate = self.in_proj.weight.chunk(2)
        directions = self.ahead.weights(), self.behind.weights()
        scanned = bidirectional_scan(linear(rows, to_values), order.rows, order.offsets, *directions)
        return linear(gated(scanned, linear(rows, to_gate)), self.out_proj.weight / order.visits)


class MambaBlock(nn.Module):
    """rows + Mamba(RMSNorm(rows)) over a level's voxels. The model's `Inputs` must ask for the `orders`."""

    def __init__(
        self,
        width: int,
        orders: Sequence[str] = ("z",),
        state: int = 16,
        drop_path: float = 0.0,
        *,
        expansion: int = _EXPANSION,
    ) -> None:
        super().__init__()
        self.orders, self.norm = orders, nn.RMSNorm(width, eps=1e-5)
        self.mixer = BidirectionalMamba(width, state, expansion)
        self.drop_path = nn.Dropout1d(drop_path)  # whole rows

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        normed = self.norm(rows.to(self.norm.weight.dtype))  # in full precision under autocast
        return rows + self.drop_path(self.mixer(normed, scan_order(rows, level, self.orders)))
