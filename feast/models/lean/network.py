"""One layer on the points, a Mamba U-Net on the voxels, and one more layer on the points."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count, repeat

import torch
from torch import Tensor, nn

from feast.data.batch import Batch
from feast.models.base import Blueprint
from feast.models.lean.blocks import ListedBlock
from feast.models.lean.settings import LeanSettings
from feast.nn import MambaUNet, dense, gather_rows, max_rows, mean_rows
from feast.nn.unet import UNet
from feast.nn.voxel_inputs import places
from feast.ops.layers import linear, row_by_row

_OFFSETS = 3  # from the voxel's centroid
_STATE = 8


def _unet(widths: Sequence[int], settings: LeanSettings) -> UNet:
    orders = settings.orders
    if not settings.down:
        return MambaUNet(widths, orders, _STATE, scanned_levels=settings.scanned_levels or 0, pooling="max")
    down = map(ListedBlock, widths, settings.down, repeat(orders), count())
    up = map(ListedBlock, widths[:-1], settings.up or settings.down, repeat(orders), count(1))
    return UNet(widths, down, up, "max")


class LeanUNet(nn.Module):
    def __init__(self, blueprint: Blueprint, settings: LeanSettings) -> None:
        super().__init__()
        self.position, self.distance = settings.position, settings.distance
        inputs = _OFFSETS + settings.place_width + len(blueprint.features) + settings.inputs().added_features
        widths = settings.level_widths[: blueprint.levels]
        width = widths[0]
        self.standardise = nn.BatchNorm1d(inputs)
        self.encode = nn.Linear(inputs, width)
        self.embed = dense(2 * width, width)
        self.unet = _unet(widths, settings)
        self.from_voxels, self.from_points = (
            nn.Linear(width, 2 * width),
            nn.Linear(width, 2 * width, bias=False),
        )
        self.head = nn.Linear(2 * width, len(blueprint.classes))

    def forward(self, batch: Batch) -> Tensor:
        finest = batch.levels[0]
        points = self._each(self._encoded, finest.finer_offsets, batch.features, batch.xyz)
        pooled = [pool(points, finest.from_finer, len(finest)) for pool in (max_rows, mean_rows)]
        voxels = self.from_voxels(self.unet(self._each(self._embedded, *pooled), batch.levels))
        return self._each(partial(self._logits, voxels), points, finest.from_finer)

    def _each(self, layers: Callable[..., Tensor], *rows: Tensor) -> Tensor:
        """In training, a batch norm needs all rows at once."""
        return layers(*rows) if self.training else row_by_row(layers, *rows)

    def _encoded(self, offsets: Tensor, features: Tensor, xyz: Tensor) -> Tensor:
        inputs = torch.cat([offsets, features, *places(xyz, self.position, self.distance)], dim=1)
        return self.encode(self.standardise(inputs)).relu_()

    def _embedded(self, greatest: Tensor, means: Tensor) -> Tensor:
        return self.embed(torch.cat([greatest, means], dim=1))

    def _logits(self, voxels: Tensor, points: Tensor, point_to_voxel: Tensor) -> Tensor:
        handed_down = gather_rows(voxels, point_to_voxel)
        return self.head(linear(points, self.from_points.weight, handed_down).relu_())
