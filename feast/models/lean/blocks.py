"""A level's block, built from the layers that the settings list."""

from collections.abc import Sequence
from itertools import cycle, islice

from torch import Tensor, nn

from feast.data.batch import Level
from feast.nn import MambaBlock, SparseConv

_EXPANSION, _STATE = 1, 4  # narrow, so that a scan costs about as much as a convolution or two


class ConvLayer(SparseConv):
    def forward(self, rows: Tensor, level: Level, residual: Tensor | None = None) -> Tensor:
        return super().forward(rows, level, residual=rows)


class ListedBlock(nn.Module):
    """Its scans take the `orders` in turn, after skipping so many."""

    def __init__(self, width: int, layers: Sequence[str], orders: Sequence[str], skipped: int) -> None:
        super().__init__()
        turns = islice(cycle(orders), skipped, None)
        self.layers = nn.ModuleList(
            MambaBlock(width, (next(turns),), _STATE, expansion=_EXPANSION)
            if name == "scan"
            else ConvLayer(width, width)
            for name in layers
        )

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        for layer in self.layers:
            rows = layer(rows, level)
        return rows
