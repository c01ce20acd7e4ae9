"""PTv3's block, and the layers between its levels."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from feast.data.batch import Level
from feast.models.ptv3.attention import PatchAttention, Patches
from feast.nn.octants import WideConv
from feast.ops.sparse_conv import submanifold_conv

_MLP_EXPANSION = 4


class NormGelu(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width, eps=1e-3, momentum=0.01)

    def forward(self, rows: Tensor) -> Tensor:
        return functional.gelu(self.norm(rows))


class Stem(nn.Module):
    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.conv, self.activate = WideConv(in_width, out_width), NormGelu(out_width)

    def forward(self, rows: Tensor, fine: Level, coarse: Level) -> Tensor:
        return self.activate(self.conv(rows, fine, coarse))


class Pooling(nn.Module):
    """The maximum over a voxel's children, once they are projected."""

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.linear, self.activate = nn.Linear(in_width, out_width), NormGelu(out_width)

    def forward(self, rows: Tensor, coarse: Level) -> Tensor:
        children = self.linear(rows)
        lowest = children.new_full((len(coarse), children.shape[1]), -math.inf)
        parents = coarse.from_finer[:, None].expand_as(children)
        return self.activate(lowest.scatter_reduce(0, parents, children, "amax"))


class PositionEncoding(nn.Module):
    """The paper's xCPE: a submanifold 3x3x3 convolution, a linear layer and a layer norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(27 * width)
        self.weight = nn.Parameter(torch.empty(27, width, width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(width).uniform_(-bound, bound))
        self.linear, self.norm = nn.Linear(width, width), nn.LayerNorm(width)

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        return self.norm(self.linear(submanifold_conv(rows, self.weight, level.neighbours) + self.bias))


class Block(nn.Module):
    def __init__(self, width: int, drop_path: float) -> None:
        super().__init__()
        self.drop_path, hidden = drop_path, _MLP_EXPANSION * width
        self.position = PositionEncoding(width)
        self.attention_norm, self.attention = nn.LayerNorm(width), PatchAttention(width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)
        )

    def forward(self, rows: Tensor, convolved: Tensor, level: Level, patches: Patches) -> Tensor:
        """The position encoding reads `convolved`, which is `rows` in all but a decoder's first block."""
        rows = rows + self.position(convolved, level)
        rows = rows + self._dropped(self.attention(self.attention_norm(rows), patches))
        return rows + self._dropped(self.mlp(rows))

    def _dropped(self, rows: Tensor) -> Tensor:
        """Each voxel draws for itself."""
        if not (self.training and self.drop_path):
            return rows
        return rows * functional.dropout(rows.new_ones(len(rows), 1), self.drop_path)
