"""A model in one file: a small U-Net of sparse convolutions, with a Mamba block at its coarsest level.

preset: demo
model: {name: "my_model:TinyUNet", width: 24}
"""

import torch
from torch import Tensor, nn

import feast
from feast.nn import MambaBlock, SparseConv, gather_rows, mean_rows


class TinyUNet(feast.Model):
    """Its fields are the keys of the config's `model` section, and pydantic validates them."""

    width: int = 32

    def inputs(self) -> feast.Inputs:
        return feast.Inputs(orders=("z",))  # the cache then holds each level's Z-order

    def network(self, blueprint: feast.Blueprint) -> nn.Module:
        return Network(len(blueprint.features), len(blueprint.classes), blueprint.levels, self.width)


class Network(nn.Module):
    def __init__(self, features: int, classes: int, levels: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(features + 1, width), nn.BatchNorm1d(width), nn.ReLU())
        self.down = nn.ModuleList(SparseConv(width, width) for _ in range(levels))
        self.mamba = MambaBlock(width, orders=("z",))
        self.up = nn.ModuleList(SparseConv(width, width) for _ in range(levels - 1))
        self.head = nn.Linear(width, classes)

    def forward(self, batch: feast.Batch) -> Tensor:
        """Logits [points, classes]. The clouds of a batch are packed end to end."""
        points = self.embed(torch.cat([batch.xyz[:, 2:], batch.features], dim=1))
        rows, skips = points, []
        for level, convolve in zip(batch.levels, self.down, strict=True):
            # `from_finer` is this level's row for each point, or for each voxel of the level below.
            rows = convolve(mean_rows(rows, level.from_finer, len(level)), level)
            skips.append(rows)
        rows = self.mamba(skips.pop(), batch.levels[-1])
        for depth in reversed(range(len(self.up))):
            rows = gather_rows(rows, batch.levels[depth + 1].from_finer) + skips.pop()
            rows = self.up[depth](rows, batch.levels[depth])
        return self.head(gather_rows(rows, batch.point_to_voxel) + points)
