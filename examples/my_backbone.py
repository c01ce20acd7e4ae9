"""A backbone within FEAST-Mamba. The encoders, the fusion and the head stay as they are.

preset: demo
model: {backbone: {name: "my_backbone:FlatMamba", blocks: 2}}
"""

from collections.abc import Sequence

from pydantic import PositiveInt
from torch import Tensor, nn

import feast
from feast.models.feast import Backbone, FeastSettings
from feast.nn import MambaBlock, SparseResidual


class FlatMamba(Backbone):
    """No U-Net: every block works on the finest voxels."""

    blocks: PositiveInt = 4

    def network(self, widths: Sequence[int], settings: FeastSettings) -> nn.Module:
        return Network(widths[0], self.blocks, settings.orders)


class Network(nn.Module):
    def __init__(self, width: int, blocks: int, orders: Sequence[str]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList()
        for _ in range(blocks):
            self.blocks.extend([SparseResidual(width), MambaBlock(width, orders, state=8)])

    def forward(self, rows: Tensor, levels: Sequence[feast.Level]) -> Tensor:
        """From [finest voxels, widths[0]] to the same shape."""
        for block in self.blocks:
            rows = block(rows, levels[0])
        return rows
