"""One cached frame as a batch of one."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from feast.config.schema import Config
from feast.data.augment import augment_view, draw_transform
from feast.data.batch import Batch, CameraView, Level, Pairing, RangeView, pack_cameras
from preprocess.arrays import Array, Float32, UInt8
from preprocess.geometry.correspondences import Links, RegionMatch, match_regions, windows
from preprocess.stages.base import Frame
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST
from preprocess.stages.neighbors import NEIGHBORS
from preprocess.stages.range_images import RANGE_IMAGES
from preprocess.stages.serialize import SERIALIZE
from preprocess.stages.voxelize import VOXELIZE


def load_sample(frame: Frame, config: Config, random: np.random.Generator | None = None) -> Batch:
    """With `random`, a training sample. Without, the sample depends on the frame's content alone."""
    cloud = frame.load(INGEST)
    augmenting = random if config.augment.enabled else None
    transform = draw_transform(config.augment, augmenting) if augmenting else np.eye(3, dtype=np.float32)
    range_view = None
    if config.model.range_image:
        image = frame.load(RANGE_IMAGES)
        range_view = RangeView(_indices(image.point_to_cell), _indices(image.cell_to_point[None]))
    return Batch(
        frame_ids=[frame.id],
        sizes=(len(cloud.xyz),),
        xyz=_transformed(cloud.xyz, transform),
        features=torch.from_numpy(cloud.features),
        classes=_indices(cloud.classes[: len(cloud.xyz)]),
        levels=_levels(frame, config, transform, random),
        range_view=range_view,
        camera_view=_camera_view(frame, config, augmenting) if config.model.camera else None,
    )


def _levels(
    frame: Frame, config: Config, transform: Float32, random: np.random.Generator | None
) -> list[Level]:
    cached = {}
    if config.scanned_cached_orders:
        orders = frame.load(SERIALIZE)
        cached = orders.read(start=int(random.integers(orders.starts)) if random else 0)
    levels, finer = [], frame.load(INGEST).xyz
    for number, (level, table) in enumerate(
        zip(frame.load(VOXELIZE).levels, frame.load(NEIGHBORS).tables, strict=True)
    ):
        rows: dict[str, Tensor] = {
            name: _indices(cached[name][number]) for name in cached if name in config.model.orders
        }
        if "random" in config.model.orders:
            rows["random"] = _indices((random or np.random.default_rng(len(table))).permutation(len(table)))
        offsets = finer - level.centroids.take(level.from_finer, axis=0)
        levels.append(
            Level(
                sizes=(len(table),),
                from_finer=_indices(level.from_finer),
                finer_offsets=_transformed(offsets, transform / np.float32(config.voxelize.size * 2**number)),
                adjacent=torch.from_numpy(table),
                orders=rows,
            )
        )
        finer = level.centroids
    return levels


def _camera_view(frame: Frame, config: Config, random: np.random.Generator | None) -> CameraView:
    views = []
    for image, links in zip(frame.load(INGEST).images(), frame.load(CORRESPONDENCES), strict=True):
        if random:
            image, links = augment_view(image, links, config.augment, random)
        views.append(_one_camera(frame, config, image, links))
    return pack_cameras(views, [0] * len(views), [0] * len(views))


def _one_camera(frame: Frame, config: Config, image: UInt8, links: Links) -> CameraView:
    def voxel_slots(voxels: Array) -> Array:
        return np.column_stack([voxels, frame.load(NEIGHBORS).nearest(voxels)])

    def cell_slots(cells: Array) -> Array:
        cell_to_point = frame.load(RANGE_IMAGES).cell_to_point
        around = windows(cells, cell_to_point.shape, wrap=True)
        return np.where(cell_to_point.ravel()[around] < 0, -1, around)

    size, stride = image.shape[1::-1], config.model.image_stride
    voxels = match_regions(links.voxel, links, size, stride)
    cells = match_regions(links.range_cell, links, size, stride) if config.model.range_image else None
    return CameraView(
        images=[torch.from_numpy(image)],
        region_count=voxels.grid[0] * voxels.grid[1],
        voxels=_pairing(voxels, voxel_slots),
        range_cells=_pairing(cells, cell_slots) if cells else None,
    )


def _pairing(match: RegionMatch, slots_of: Callable[[Array], Array]) -> Pairing:
    return Pairing(
        regions=_indices(match.regions[match.central]),
        slots=_indices(slots_of(match.items[match.central])),
        items=_indices(match.items),
        windows=_indices(windows(match.regions, match.grid, wrap=False)),
    )


def _indices(values: Array) -> Tensor:
    return torch.from_numpy(values.astype(np.int64))


def _transformed(vectors: Float32, transform: Float32) -> Tensor:
    # In torch, so that NumPy's BLAS does not wake a second pool of threads.
    return torch.from_numpy(vectors) @ torch.from_numpy(transform)
