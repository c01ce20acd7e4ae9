"""What Point Cloud Mamba reads: clouds packed end to end. Indices are int64 rows of the whole batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from feast.data.batch import Clouds, index_tensor, shifted
from feast.models.pcm.settings import TRAVERSALS, PcmSettings
from preprocess.arrays import Array, Float32, Int32, Int64
from preprocess.capture import Task
from preprocess.geometry.canonical import canonical_order
from preprocess.geometry.curves import BITS_PER_AXIS, Curve, curve_order
from preprocess.geometry.pyramid import Pyramid

_CURVES: dict[str, tuple[Curve, str]] = {
    **{axes: ("serpentine", axes) for axes in TRAVERSALS},
    "hilbert": ("hilbert", "xyz"),
    "z": ("z", "xyz"),
    "z-trans": ("z", "yxz"),
}


@dataclass(frozen=True)
class PointLevel:
    """n points, taken from the F points of the level below."""

    sizes: tuple[int, ...]  # points of each cloud
    xyz: Tensor  # [n, 3]
    sampled: Tensor  # [n] rows of the level below
    groups: Tensor  # [n, k] rows of the level below
    interpolation: Tensor  # [F, 3] rows of this level; [F, 0] in classification
    weights: Tensor  # of those rows; each point's sum to 1
    orders: dict[str, Tensor]  # [n] each; a cloud's rows stay within its own span


@dataclass(frozen=True)
class PointBatch(Clouds):
    """The features are all the network's inputs."""

    categories: Tensor  # [clouds]; read only in part segmentation
    local: Tensor  # [N, k] DeLA's neighbours; [N, 0] without it
    levels: list[PointLevel]  # one for each stage, the finest first

    @classmethod
    def pack(cls, batches: Sequence["PointBatch"]) -> "PointBatch":
        return _pack(batches)


def point_sample(
    frame_id: str,
    xyz: Float32,
    features: Float32,
    classes: Array,
    category: int,
    pyramid: Pyramid,
    settings: PcmSettings,
    task: Task,
) -> PointBatch:
    """One cloud. In classification, the first of `classes` is the object's."""
    xyz, features = np.array(xyz, np.float32), np.array(features, np.float32)
    if len(xyz) != len(pyramid.local):
        raise ValueError(f"the pyramid is of {len(pyramid.local)} points, but {frame_id} has {len(xyz)}")
    # Points of one cell are scanned by coordinates, then features: a file's order can spell out the labels.
    ranks = np.empty(len(xyz), np.int32)
    ranks[canonical_order(np.hstack([xyz, features]), np.ones(len(xyz), bool))] = np.arange(len(xyz))
    finer, levels = xyz, []
    for level, names in zip(pyramid.levels, settings.stage_orders(), strict=True):
        points, ranks = finer[level.sampled], ranks[level.sampled]
        by_rank = np.argsort(ranks)
        cells = _cells(points[by_rank], settings.cell_edge(task))
        levels.append(
            PointLevel(
                sizes=(len(points),),
                xyz=torch.from_numpy(points),
                sampled=index_tensor(level.sampled),
                groups=index_tensor(level.groups),
                interpolation=index_tensor(level.interpolation),
                weights=torch.from_numpy(_interpolation_weights(finer, points, level.interpolation)),
                orders={name: index_tensor(by_rank[serialize(cells, name)]) for name in dict.fromkeys(names)},
            )
        )
        finer = points
    return PointBatch(
        frame_ids=[frame_id],
        sizes=(len(xyz),),
        xyz=torch.from_numpy(xyz),
        features=torch.from_numpy(features),
        classes=index_tensor(np.ravel(classes)[:1] if task == "classification" else classes),
        categories=torch.tensor([category], dtype=torch.int64),
        local=index_tensor(pyramid.local),
        levels=levels,
    )


def serialize(cells: Int64, order: str) -> Int32:
    """Indices that sort cells [N, 3] in one of the `ORDERS`; equal cells keep their order."""
    curve, axes = _CURVES[order]
    return curve_order(cells[:, ["xyz".index(axis) for axis in axes]], curve)


def _pack(batches: Sequence[PointBatch]) -> PointBatch:
    return PointBatch(
        frame_ids=[frame_id for batch in batches for frame_id in batch.frame_ids],
        sizes=tuple(size for batch in batches for size in batch.sizes),
        xyz=torch.cat([batch.xyz for batch in batches]),
        features=torch.cat([batch.features for batch in batches]),
        classes=torch.cat([batch.classes for batch in batches]),
        categories=torch.cat([batch.categories for batch in batches]),
        local=shifted([batch.local for batch in batches], [len(batch.xyz) for batch in batches]),
        levels=[_pack_levels(levels) for levels in zip(*(batch.levels for batch in batches), strict=True)],
    )


def _pack_levels(levels: Sequence[PointLevel]) -> PointLevel:
    finer, own = [len(level.interpolation) for level in levels], [len(level.xyz) for level in levels]
    return PointLevel(
        sizes=tuple(size for level in levels for size in level.sizes),
        xyz=torch.cat([level.xyz for level in levels]),
        sampled=shifted([level.sampled for level in levels], finer),
        groups=shifted([level.groups for level in levels], finer),
        interpolation=shifted([level.interpolation for level in levels], own),
        weights=torch.cat([level.weights for level in levels]),
        orders={name: shifted([level.orders[name] for level in levels], own) for name in levels[0].orders},
    )


def _cells(xyz: Float32, edge: float) -> Int64:
    cells = np.floor(xyz.astype(np.float64) / edge)
    # A stray point far away shares the outermost cell rather than overflowing the keys.
    return np.minimum(cells - cells.min(axis=0), 2**BITS_PER_AXIS - 1).astype(np.int64)


def _interpolation_weights(fine: Float32, coarse: Float32, rows: Int32) -> Float32:
    if not rows.size:
        return np.empty(rows.shape, np.float32)
    offsets = np.take(coarse, rows, axis=0) - fine[:, None]
    weights = 1 / (np.einsum("nka,nka->nk", offsets, offsets) + np.float32(1e-8))
    weights[:, 1:] *= rows[:, 1:] != rows[:, :1]  # repeats only fill the table
    return weights / weights.sum(axis=1, keepdims=True)
