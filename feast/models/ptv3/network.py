"""Point Transformer V3: attention within patches of space-filling curves, in a U-Net over voxel levels."""

from collections.abc import Sequence
from itertools import accumulate, cycle, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from feast.data.batch import Batch, Level
from feast.models.base import Blueprint
from feast.models.ptv3.attention import Patches, cut_patches
from feast.models.ptv3.curves import CURVES
from feast.models.ptv3.layers import Block, NormGelu, Pooling, Stem
from feast.models.ptv3.settings import SIZES, Ptv3Settings
from feast.nn import gather_rows, recomputable
from feast.nn.voxel_inputs import VoxelInputs
from preprocess.errors import InputError


class EncoderStage(nn.Module):
    def __init__(self, fine_width: int | None, width: int, drop_paths: Sequence[float]) -> None:
        super().__init__()
        self.pooling = Pooling(fine_width, width) if fine_width else None
        self.blocks = nn.ModuleList(recomputable(Block(width, chance)) for chance in drop_paths)

    def forward(self, rows: Tensor, level: Level, patches: Sequence[Patches]) -> Tensor:
        if self.pooling:
            rows = self.pooling(rows, level)
        for block, own_patches in zip(self.blocks, cycle(patches)):
            rows = block(rows, rows, level, own_patches)
        return rows


class DecoderStage(nn.Module):
    def __init__(self, coarse_width: int, skip_width: int, width: int, drop_paths: Sequence[float]) -> None:
        super().__init__()
        self.coarse = nn.Sequential(nn.Linear(coarse_width, width), NormGelu(width))
        self.skip = nn.Sequential(nn.Linear(skip_width, width), NormGelu(width))
        self.blocks = nn.ModuleList(recomputable(Block(width, chance)) for chance in reversed(drop_paths))

    def forward(
        self, rows: Tensor, skip: Tensor, fine: Level, coarse: Level, patches: Sequence[Patches]
    ) -> Tensor:
        # As in the released model, the first block convolves the skip alone, and not the sum.
        convolved = self.skip(skip)
        rows = convolved + gather_rows(self.coarse(rows), coarse.from_finer)
        for block, own_patches in zip(self.blocks, cycle(patches)):
            rows = convolved = block(rows, convolved, fine, own_patches)
        return rows


class PointTransformerV3(nn.Module):
    """Stage n of the encoder and of the decoder each work on level n."""

    def __init__(self, blueprint: Blueprint, settings: Ptv3Settings) -> None:
        super().__init__()
        size = SIZES[settings.size].cut_to(blueprint.levels)
        down, up = size.encoder_widths, (*size.decoder_widths, size.encoder_widths[-1])
        down_drops = _drop_paths(settings.drop_path, size.encoder_depths)
        up_drops = _drop_paths(settings.drop_path, size.decoder_depths)
        self.patch = settings.patch or size.patch
        self.depths = list(map(max, size.encoder_depths, (*size.decoder_depths, 0)))
        self.inputs = VoxelInputs(
            settings.position,
            blueprint.features,
            distance=settings.distance,
            added=settings.inputs().added_features,
        )
        self.stem = Stem(self.inputs.width, down[0])
        self.encoder = nn.ModuleList(map(EncoderStage, (None, *down), down, down_drops))
        self.decoder = nn.ModuleList(map(DecoderStage, up[1:], down, up, up_drops))
        self.head = nn.Linear(up[0], len(blueprint.classes))

    def forward(self, batch: Batch) -> Tensor:
        levels, skips = batch.levels, []
        patches = [self._patches(level, depth) for level, depth in zip(levels, self.depths, strict=True)]
        rows = self.stem(self.inputs(batch), levels[0], levels[1])
        for number, stage in enumerate(self.encoder):
            skips.append(stage(rows, levels[number], patches[number]))
            rows = skips[-1]
        skips.pop()
        for number in reversed(range(len(self.decoder))):
            rows = self.decoder[number](
                rows, skips.pop(), levels[number], levels[number + 1], patches[number]
            )
        return gather_rows(self.head(rows), batch.point_to_voxel)

    def _patches(self, level: Level, depth: int) -> list[Patches]:
        """Those that a level's blocks take in turn. Training shuffles the curves, and evaluation does not."""
        if not set(CURVES) <= set(level.orders):
            raise InputError("the batch lacks PTv3's orders. Make it with a config whose model is ptv3.")
        orders = torch.stack([level.orders[name] for name in CURVES])
        if self.training:  # as a tensor, so that a compiled graph does not depend on the draw
            orders = orders[torch.randperm(len(orders), device=orders.device)]
        return [cut_patches(order, level.sizes, self.patch) for order in orders[:depth].unbind()]


def _drop_paths(most: float, depths: Sequence[int]) -> list[list[float]]:
    """For each level's blocks, chances that rise evenly from 0 over all the levels."""
    chances = np.linspace(0, most, sum(depths)).tolist()
    return [chances[start:stop] for start, stop in pairwise(accumulate(depths, initial=0))]
