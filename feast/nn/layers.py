"""Small blocks over rows [N, channels]."""

import math

import torch
from torch import Tensor, nn

from feast.data.batch import Level
from feast.nn.swapping import rectified
from feast.ops.sparse_conv import submanifold_conv

# So that `torch.export` takes a level as an input, and loads a saved program without running a pickle
torch.export.register_dataclass(Level, serialized_type_name="feast.Level")
torch.serialization.add_safe_globals([Level])


def full_precision(rows: Tensor) -> torch.autocast:
    return torch.autocast("cuda" if rows.is_cuda else "cpu", enabled=False)


def dense(in_width: int, out_width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(in_width, out_width, bias=False), nn.BatchNorm1d(out_width), nn.ReLU(inplace=True)
    )


class SparseConv(nn.Module):
    """A submanifold 3x3x3 convolution, batch norm, a residual if one is given, and ReLU."""

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(27 * in_width)
        self.weight = nn.Parameter(torch.empty(27, in_width, out_width).uniform_(-bound, bound))
        self.norm = nn.BatchNorm1d(out_width)

    def forward(self, rows: Tensor, level: Level, residual: Tensor | None = None) -> Tensor:
        return rectified(self.norm, submanifold_conv(rows, self.weight, level.neighbours), residual)


class SparseResidual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = SparseConv(width, width), SparseConv(width, width)

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        return self.second(self.first(rows, level), level, residual=rows)
