"""The first stage of DeLA (Chen et al., Decoupled Local Aggregation) as a front end."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from feast.models.pcm.batch import PointBatch
from feast.nn import recomputable
from feast.ops.groups import group_max, group_rows, run_max

_BLOCKS, _MOMENTUM = 4, 0.02
_UNITS_PER_CELL = 1.6  # DeLA multiplies metres by 40, on cells of 4 cm


def _norm(width: int, weight: float = 1.0) -> nn.BatchNorm1d:
    norm = nn.BatchNorm1d(width, momentum=_MOMENTUM)
    nn.init.constant_(norm.weight, weight)
    return norm


def _mlp(width: int, weight: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width, bias=False), _norm(width, weight)
    )


class NeighbourEmbedding(nn.Module):
    """The maximum over neighbours j of MLP([p_j - p_i, features_j]), then a pointwise MLP."""

    def __init__(self, in_features: int, width: int) -> None:
        super().__init__()
        quarter, half = width // 4, width // 2
        self.first = nn.Linear(3 + in_features, quarter, bias=False)
        self.rest = nn.Sequential(
            *(_norm(quarter), nn.GELU(), nn.Linear(quarter, half, bias=False)),
            *(_norm(half), nn.GELU(), nn.Linear(half, width, bias=False)),
        )
        self.norm, self.mlp = _norm(width, 0.8), _mlp(width, 0.2)

    def forward(self, xyz: Tensor, features: Tensor, local: Tensor) -> Tensor:
        origins = functional.pad(-xyz, (0, features.shape[1]))
        pairs = group_rows(torch.cat([xyz, features], dim=1), local, origins)
        rows = self.norm(run_max(self.rest(self.first(pairs)), local.shape[1]))
        return rows + self.mlp(rows)


class DelaBlock(nn.Module):
    """x + BN(max_j W x_j - W x_i), and in every second block an MLP."""

    def __init__(self, width: int, *, with_mlp: bool) -> None:
        super().__init__()
        self.project, self.norm = nn.Linear(width, width, bias=False), _norm(width, 0.0)
        self.mlp = _mlp(width, 0.0) if with_mlp else None

    def forward(self, rows: Tensor, local: Tensor) -> Tensor:
        projected = self.project(rows)
        rows = rows + self.norm(group_max(projected, local) - projected)
        return rows if self.mlp is None else rows + self.mlp(rows)


class Dela(nn.Module):
    def __init__(self, in_features: int, width: int, cell_edge: float) -> None:
        super().__init__()
        self.cell_edge = cell_edge
        self.embed = recomputable(NeighbourEmbedding(in_features, width))
        self.blocks = nn.ModuleList(
            recomputable(DelaBlock(width, with_mlp=block % 2 == 1)) for block in range(_BLOCKS)
        )
        self.regress = nn.Sequential(
            nn.Linear(width, width // 2, bias=False), _norm(width // 2), nn.GELU(), nn.Linear(width // 2, 3)
        )
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.trunc_normal_(module.weight, std=0.02)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)

    def forward(self, batch: PointBatch) -> Tensor:
        xyz = batch.xyz * (_UNITS_PER_CELL / self.cell_edge)
        rows = self.embed(xyz, batch.features, batch.local)
        for block in self.blocks:
            rows = block(rows, batch.local)
        return rows

    def regression_loss(self, rows: Tensor, batch: PointBatch) -> Tensor:
        """How badly the difference to a random neighbour's row tells that neighbour's offset, in cells."""
        columns = torch.randint(batch.local.shape[1], (len(rows), 1), device=rows.device)
        others = batch.local.gather(1, columns).squeeze(1)
        offsets = (batch.xyz[others] - batch.xyz) / self.cell_edge
        return functional.mse_loss(self.regress(rows.index_select(0, others) - rows), offsets)
