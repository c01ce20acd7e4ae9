"""The two 2D encoders. Both give one row for each cell of their output grid."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from feast.nn import gather_rows
from feast.vision.frozen import timm_model
from preprocess.errors import InputError


class TopDownNeck(nn.Module):
    """Sums feature maps, given the finest first, at the finest one's resolution."""

    def __init__(self, in_widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(in_width, width, 1, bias=False) for in_width in in_widths)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        """[images, height, width, channels]"""
        *finer, merged = [lateral(features) for lateral, features in zip(self.laterals, maps, strict=True)]
        for features in reversed(finer):
            merged = features + functional.interpolate(merged, features.shape[2:])
        return self.norm(merged).relu_().permute(0, 2, 3, 1)


class CameraEncoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(
        self, architecture: str, weights: Path | None, stride: int, width: int, maps: int | None = None
    ) -> None:
        super().__init__()
        backbone = _backbone(architecture, weights)
        strides = backbone.feature_info.reduction()
        if stride not in strides:
            raise InputError(f"model.image_stride is {stride}, but {architecture} has strides {strides}.")
        self.stride, self.first_map = stride, strides.index(stride)
        if maps:
            kept = backbone.feature_info.out_indices[: self.first_map + maps]
            backbone = _backbone(architecture, weights, out_indices=kept)
        self.backbone, self.coarsest = backbone, max(backbone.feature_info.reduction())
        self.neck = TopDownNeck(backbone.feature_info.channels()[self.first_map :], width)
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(backbone.pretrained_cfg[name]))

    def forward(self, stacks: Sequence[Tensor]) -> Tensor:
        """Regions [R, width], image by image. Only equal sizes share a pass: none is padded to fit."""
        regions: dict[int, Tensor] = {}
        for first, stack in enumerate(stacks):
            if first not in regions:
                alike = [number for number, other in enumerate(stacks) if other.shape[1:] == stack.shape[1:]]
                parts = [stacks[number] for number in alike]
                found = self._encode(torch.cat(parts)).split([len(part) for part in parts])
                regions.update(zip(alike, found, strict=True))
        return torch.cat([regions[number].flatten(0, 1) for number in range(len(stacks))])

    def _encode(self, images: Tensor) -> Tensor:
        _, height, width, _ = images.shape
        pixels = ((images - self.mean) / self.std).permute(0, 3, 1, 2)
        # Whole cells at every stride keep the maps aligned with one another and with the pixels.
        padded = functional.pad(pixels, (0, -width % self.coarsest, 0, -height % self.coarsest))
        # Batch norm can learn nothing from one value, which is what a lone tiny image shrinks to.
        lone = self.training and len(images) == 1 and max(height, width) <= self.coarsest
        with _evaluating(self) if lone else nullcontext():
            regions = self.neck(self.backbone(padded)[self.first_map :])
        return regions[:, : -(-height // self.stride), : -(-width // self.stride)].flatten(1, 2)


def _backbone(architecture: str, weights: Path | None, **options: Any) -> Any:
    return timm_model("model.image_encoder", architecture, weights, features_only=True, **options)


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """Each part gets its own mode back, since a frozen backbone's differs from the rest's."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training


class _WrappedConv(nn.Module):
    """3x3 convolution and norm. The last column is the first one's neighbour."""

    def __init__(self, in_width: int, out_width: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_width, out_width, 3, stride, padding=(1, 0), bias=False)
        self.norm = nn.BatchNorm2d(out_width)

    def forward(self, image: Tensor) -> Tensor:
        cells = image.permute(0, 2, 3, 1)  # the layout in memory, which the padding must keep
        wrapped = torch.cat([cells[:, :, -1:], cells, cells[:, :, :1]], dim=2)
        return self.norm(self.conv(wrapped.permute(0, 3, 1, 2)))


class _WrappedResidual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _WrappedConv(width, width), _WrappedConv(width, width)

    def forward(self, image: Tensor) -> Tensor:
        return (image + self.second(self.first(image).relu_())).relu_()


class RangeEncoder(nn.Module):
    def __init__(self, in_width: int, widths: Sequence[int], depths: Sequence[int], width: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(
                _WrappedConv(before, after, stride=2 if number else 1),
                nn.ReLU(inplace=True),
                *(_WrappedResidual(after) for _ in range(depths[number])),
            )
            for number, (before, after) in enumerate(pairwise([in_width + 1, *widths]))
        )
        self.neck = TopDownNeck(widths, width)

    def forward(self, points: Tensor, cell_to_point: Tensor) -> Tensor:
        """A row for each cell, from points [N, in_width]. An extra channel marks the filled cells."""
        if len(cell_to_point) > 1 and points.is_cpu and not self.training:
            # A CPU's convolutions round differently in a batch, which is enough to swap ranks by feature.
            return torch.cat([self(points, scan) for scan in cell_to_point.split(1)])
        image = gather_rows(functional.pad(points, (0, 1), value=1), cell_to_point).permute(0, 3, 1, 2)
        maps = []
        for stage in self.stages:
            image = stage(image)
            maps.append(image)
        return self.neck(maps).flatten(0, 2)
