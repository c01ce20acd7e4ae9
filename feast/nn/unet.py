"""FEAST-Mamba's blocks in a U-Net over a batch's voxel levels."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from torch import Tensor, nn

from feast.data.batch import Level
from feast.nn.layers import SparseResidual
from feast.nn.mamba import MambaBlock
from feast.nn.recomputation import recomputable
from feast.nn.swapping import rectified
from feast.ops.layers import gather_rows, linear, max_rows, mean_rows


class FeastBlock(MambaBlock):
    """Sparse convolutions for what is near, then a scan of the whole cloud."""

    def __init__(self, width: int, orders: Sequence[str], state: int, drop_path: float) -> None:
        local = SparseResidual(width)
        super().__init__(width, orders, state, drop_path)
        self.local = local

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        return super().forward(self.local(rows, level), level)


class LocalBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = SparseResidual(width)

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        return self.local(rows, level)


class Coarsen(nn.Module):
    """The mean or the maximum over a voxel's children, each told where in the voxel it lies."""

    def __init__(self, fine: int, coarse: int, pooling: str) -> None:
        super().__init__()
        self.pool = max_rows if pooling == "max" else mean_rows
        self.features, self.offsets = nn.Linear(fine, coarse, bias=False), nn.Linear(3, coarse, bias=False)
        self.norm = nn.BatchNorm1d(coarse)

    def forward(self, rows: Tensor, coarse: Level) -> Tensor:
        children = linear(coarse.finer_offsets, self.offsets.weight, self.features(rows))
        return self.pool(rectified(self.norm, children), coarse.from_finer, len(coarse))


class Refine(nn.Module):
    """Hands coarse rows down to the finer rows that they hold."""

    def __init__(self, coarse: int, fine: int, out_width: int) -> None:
        super().__init__()
        self.coarse = nn.Linear(coarse, out_width, bias=False)
        self.skip = nn.Linear(fine, out_width, bias=False)
        self.norm = nn.BatchNorm1d(out_width)

    def forward(self, rows: Tensor, skip: Tensor, coarse: Level) -> Tensor:
        handed_down = gather_rows(self.coarse(rows), coarse.from_finer)
        return rectified(self.norm, linear(skip, self.skip.weight, handed_down))


class UNet(nn.Module):
    """`down` has a block for each level, the finest first, and `up` one for each but the coarsest.

    They are read as the layers are built, so that generators draw their weights in the network's order.
    """

    def __init__(
        self, widths: Sequence[int], down: Iterable[nn.Module], up: Iterable[nn.Module], pooling: str
    ) -> None:
        super().__init__()
        self.down_blocks = nn.ModuleList(map(recomputable, down))
        self.coarsen = nn.ModuleList(Coarsen(fine, coarse, pooling) for fine, coarse in pairwise(widths))
        self.refine = nn.ModuleList(Refine(coarse, fine, fine) for fine, coarse in pairwise(widths))
        self.up_blocks = nn.ModuleList(map(recomputable, up))

    def forward(self, rows: Tensor, levels: Sequence[Level]) -> Tensor:
        skips = []
        for depth, block in enumerate(self.down_blocks):
            if depth:
                skips.append(rows)
                rows = self.coarsen[depth - 1](rows, levels[depth])
            rows = block(rows, levels[depth])
        for depth in reversed(range(len(self.up_blocks))):
            rows = self.refine[depth](rows, skips.pop(), levels[depth + 1])
            rows = self.up_blocks[depth](rows, levels[depth])
        return rows


class MambaUNet(UNet):
    def __init__(
        self,
        widths: Sequence[int],
        orders: Sequence[str],
        state: int,
        *,
        scanned_levels: int,
        pooling: str,
        drop_path: float = 0.0,
    ) -> None:
        def blocks(levels: int) -> Iterator[nn.Module]:
            # As in PTv3, the way down and the way up each reach the full chance at their coarsest block.
            for depth, chance in enumerate(np.linspace(drop_path, 0, levels)[::-1].tolist()):
                scans = depth >= len(widths) - scanned_levels
                yield FeastBlock(widths[depth], orders, state, chance) if scans else LocalBlock(widths[depth])

        super().__init__(widths, blocks(len(widths)), blocks(len(widths) - 1), pooling)
