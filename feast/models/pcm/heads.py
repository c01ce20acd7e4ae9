"""From the encoder's levels to logits. Each head takes the embedding followed by the stages' outputs."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from feast.models.pcm.affine import Residual
from feast.models.pcm.batch import PointBatch, PointLevel
from feast.models.pcm.clouds import cloud_max, cloud_mean, to_rows
from feast.models.pcm.settings import PcmWidths
from feast.nn import dense, recomputable


class ClassificationHead(nn.Module):
    def __init__(self, widths: PcmWidths, classes: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for in_width, width in pairwise((widths.encoder[-1], *widths.classifier)):
            self.layers.extend([dense(in_width, width), nn.Dropout(dropout)])
        self.layers.append(nn.Linear(widths.classifier[-1], classes))

    def forward(self, levels: Sequence[Tensor], batch: PointBatch) -> Tensor:
        return self.layers(cloud_max(levels[-1], batch.levels[-1].sizes))


class Upsample(nn.Module):
    """CBR([interpolated, skip]) and a residual block. The coarse rows are projected before they multiply."""

    def __init__(self, coarse: int, skip: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(coarse + skip, width)
        self.norm = nn.BatchNorm1d(width)
        self.residual = Residual(width, bias=True)

    def forward(self, rows: Tensor, skip: Tensor, level: PointLevel) -> Tensor:
        of_coarse, of_skip = self.linear.weight.split([rows.shape[1], skip.shape[1]], dim=1)
        projected = functional.linear(rows, of_coarse).to(level.weights.dtype)
        interpolated = functional.embedding_bag(
            level.interpolation, projected, per_sample_weights=level.weights, mode="sum"
        )
        joined = functional.linear(skip, of_skip, self.linear.bias) + interpolated
        return self.residual(self.norm(joined).relu_()).relu_()


def _per_cloud(in_width: int, width: int) -> nn.Sequential:
    """A pass may hold only a cloud or two, too few for batch norm."""
    return nn.Sequential(nn.Linear(in_width, width, bias=False), nn.LayerNorm(width), nn.ReLU(inplace=True))


class GlobalContext(nn.Module):
    """One row a cloud, from all the encoder's levels and, if there are categories, from the cloud's."""

    def __init__(self, widths: PcmWidths, categories: int) -> None:
        super().__init__()
        width, self.categories = widths.context, categories
        self.out_width = 2 * width if categories else width
        self.levels = nn.ModuleList(dense(level, width) for level in widths.encoder)
        self.join = _per_cloud(len(self.levels) * width, width)
        if categories:
            self.category = nn.Sequential(_per_cloud(categories, width), _per_cloud(width, width))

    def forward(self, levels: Sequence[Tensor], batch: PointBatch) -> Tensor:
        sizes = [batch.sizes, *(level.sizes for level in batch.levels)]
        pooled = [cloud_max(f(rows), each) for f, rows, each in zip(self.levels, levels, sizes, strict=True)]
        context = self.join(torch.cat(pooled, dim=1))
        if not self.categories:
            return context
        one_hot = functional.one_hot(batch.categories, self.categories).to(context.dtype)
        return torch.cat([context, self.category(one_hot)], dim=1)


class PointClassifier(nn.Module):
    """Labels [x, max of x, mean of x], x = [point, context]. What a cloud shares is projected only once."""

    def __init__(self, point_width: int, context_width: int, classes: int, dropout: float) -> None:
        super().__init__()
        width = 3 * (point_width + context_width)
        self.linear = nn.Linear(width, width, bias=False)
        self.classify = nn.Sequential(
            nn.BatchNorm1d(width), nn.ReLU(inplace=True), nn.Dropout(dropout), nn.Linear(width, classes)
        )

    def forward(self, rows: Tensor, context: Tensor, sizes: Sequence[int]) -> Tensor:
        shared = torch.cat(
            [context, cloud_max(rows, sizes), context, cloud_mean(rows, sizes), context], dim=1
        )
        of_point, of_cloud = self.linear.weight.split([rows.shape[1], shared.shape[1]], dim=1)
        return self.classify(torch.addmm(to_rows(shared @ of_cloud.T, sizes), rows, of_point.T))


class SegmentationHead(nn.Module):
    def __init__(self, widths: PcmWidths, classes: int, categories: int, dropout: float) -> None:
        super().__init__()
        *skips, coarsest = widths.encoder
        steps = zip(pairwise((coarsest, *widths.decoder)), reversed(skips), strict=True)
        self.decoder = nn.ModuleList(
            recomputable(Upsample(coarse, skip, width)) for (coarse, width), skip in steps
        )
        self.context = GlobalContext(widths, categories)
        self.classifier = recomputable(
            PointClassifier(widths.decoder[-1], self.context.out_width, classes, dropout)
        )

    def forward(self, levels: Sequence[Tensor], batch: PointBatch) -> Tensor:
        *skips, rows = levels
        for step, skip, level in zip(self.decoder, reversed(skips), reversed(batch.levels), strict=True):
            rows = step(rows, skip, level)
        return self.classifier(rows, self.context(levels, batch), batch.sizes)
