"""SpUNet: residual blocks of sparse convolutions, in a U-Net over the voxel levels."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from feast.data.batch import Batch, Level
from feast.models.base import Blueprint
from feast.models.spunet.layers import Downsample, ResidualBlock, Stem, Upsample, initialised
from feast.models.spunet.settings import SIZES, SpunetSettings
from feast.nn import gather_rows, recomputable
from feast.nn.voxel_inputs import VoxelInputs
from preprocess.capture import NORMAL


class EncoderStage(nn.Module):
    def __init__(self, fine_width: int, width: int, depth: int) -> None:
        super().__init__()
        self.down = recomputable(Downsample(fine_width, width))
        self.blocks = nn.ModuleList(recomputable(ResidualBlock(width, width)) for _ in range(depth))

    def forward(self, rows: Tensor, fine: Level, coarse: Level) -> Tensor:
        rows = self.down(rows, fine, coarse)
        for block in self.blocks:
            rows = block(rows, coarse)
        return rows


class DecoderStage(nn.Module):
    def __init__(self, coarse_width: int, skip_width: int, width: int, depth: int) -> None:
        super().__init__()
        self.up = Upsample(coarse_width, width)
        in_widths = [width + skip_width] + [width] * (depth - 1)
        self.blocks = nn.ModuleList(recomputable(ResidualBlock(in_width, width)) for in_width in in_widths)

    def forward(self, rows: Tensor, skip: Tensor, fine: Level, coarse: Level) -> Tensor:
        rows = torch.cat([self.up(rows, fine, coarse), skip], dim=1)
        for block in self.blocks:
            rows = block(rows, fine)
        return rows


class SpUNet(nn.Module):
    """Stage n of the encoder and of the decoder each lie between levels n and n + 1."""

    def __init__(self, blueprint: Blueprint, settings: SpunetSettings) -> None:
        super().__init__()
        size = SIZES[settings.size].cut_to(blueprint.levels)
        down, up = size.encoder_widths, (*size.decoder_widths, size.encoder_widths[-1])
        self.inputs = VoxelInputs(
            settings.position,
            blueprint.features,
            () if settings.normals else NORMAL,
            distance=settings.distance,
            added=settings.inputs().added_features,
        )
        self.stem = Stem(self.inputs.width, down[0])
        self.encoder = nn.ModuleList(map(EncoderStage, down, down[1:], size.encoder_depths[1:]))
        self.decoder = nn.ModuleList(map(DecoderStage, up[1:], down, up, size.decoder_depths))
        self.head = nn.Linear(up[0], len(blueprint.classes))
        initialised(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, batch: Batch) -> Tensor:
        steps, skips = list(pairwise(batch.levels)), []
        rows = self.stem(self.inputs(batch), *steps[0])
        for stage, (fine, coarse) in zip(self.encoder, steps, strict=True):
            skips.append(rows)
            rows = stage(rows, fine, coarse)
        for stage, (fine, coarse) in zip(reversed(self.decoder), reversed(steps), strict=True):
            rows = stage(rows, skips.pop(), fine, coarse)
        return gather_rows(self.head(rows), batch.point_to_voxel)
