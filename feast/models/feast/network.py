"""FEAST-Mamba: four encoders, enhancement by the cameras, orthogonal fusion and a Mamba U-Net."""

import torch
from torch import Tensor, nn

from feast.data.batch import Batch
from feast.models.base import Blueprint, Prediction
from feast.models.feast.enhancement import BidirectionalEnhancement, RegionLookup
from feast.models.feast.fusion import OrthogonalFusion
from feast.models.feast.image_encoders import CameraEncoder, RangeEncoder
from feast.models.feast.settings import SIZES, FeastSettings
from feast.nn import SparseResidual, dense, gather_rows, mean_rows, recomputable
from feast.nn.unet import Refine
from feast.nn.voxel_inputs import places

_OFFSETS = 3  # within the voxel
_RANGE_SLOTS = 9


class FeastMamba(nn.Module):
    def __init__(self, blueprint: Blueprint, settings: FeastSettings) -> None:
        super().__init__()
        self.settings, size = settings, SIZES[settings.size]
        inputs = settings.place_width + _OFFSETS + len(blueprint.features) + settings.inputs().added_features
        width, widths = size.encoder_width, settings.level_widths[: blueprint.levels]
        self.standardise = nn.BatchNorm1d(inputs, affine=False)
        self.point_encoder = nn.Sequential(dense(inputs, width), dense(width, width))
        self.voxel_stem, self.voxel_encoder = dense(inputs, width), recomputable(SparseResidual(width))
        if settings.range_image:
            self.range_encoder = recomputable(
                RangeEncoder(inputs, size.range_widths, size.range_depths, width)
            )
        if blueprint.image_architecture:
            self.camera_encoder = CameraEncoder(
                blueprint.image_architecture,
                blueprint.image_weights,
                settings.image_stride,
                width,
                settings.image_maps,
            )
            recomputable(self.camera_encoder)
            self.enhance_voxels = _enhancement(settings, width, blueprint.neighbours + 1)
            if settings.range_image:
                self.enhance_range = _enhancement(settings, width, _RANGE_SLOTS)
        self.fusion = OrthogonalFusion(width, size.fused_width, with_range=settings.range_image)
        self.embed = dense(4 * size.fused_width, widths[0])
        self.unet = settings.backbone.network(widths, settings)
        self.to_points = Refine(widths[0] + (width if settings.camera else 0), width, 2 * widths[0])
        self.classify = nn.Linear(2 * widths[0], len(blueprint.classes))

    def forward(self, batch: Batch) -> Prediction:
        """A batch without a camera view is labelled as if no camera saw it."""
        finest = batch.levels[0]

        def per_voxel(point_rows: Tensor) -> Tensor:
            return mean_rows(point_rows, finest.from_finer, len(finest))

        position = places(batch.xyz, self.settings.position, self.settings.distance)
        inputs = self.standardise(torch.cat([*position, finest.finer_offsets, batch.features], dim=1))
        points = self.point_encoder(inputs)
        voxels = self.voxel_encoder(self.voxel_stem(per_voxel(inputs)), finest)
        seen = torch.zeros_like(voxels)
        if cameras := batch.camera_view:
            regions = self.camera_encoder(cameras.stacks)
            seen = self.enhance_voxels(voxels, regions, cameras.voxels)
        sources = [voxels + seen, per_voxel(points)]
        if batch.range_view:
            cells = self.range_encoder(inputs, batch.range_view.cell_to_point)
            if cameras:
                cells = cells + self.enhance_range(cells, regions, cameras.range_cells)
            sources.insert(1, per_voxel(gather_rows(cells, batch.range_view.point_to_cell)))
        rows = self.unet(self.embed(self.fusion(sources)), batch.levels)
        if self.settings.camera:
            rows = torch.cat([rows, seen], dim=1)
        logits = self.classify(self.to_points(rows, points, finest))
        return Prediction(logits, self.fusion.cosines(sources) if self.training else {})


def _enhancement(settings: FeastSettings, width: int, slots: int) -> nn.Module:
    return BidirectionalEnhancement(width, slots) if settings.enhancement else RegionLookup(width)
