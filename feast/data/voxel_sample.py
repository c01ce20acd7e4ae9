"""A scene as a voxel model reads it: a batch of one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numba
import numpy as np
import torch

from feast.config.model import Inputs
from feast.config.schema import Config
from feast.data.augment_images import augment_view
from feast.data.batch import (
    Batch,
    CameraView,
    ImageFeatures,
    Level,
    Pairing,
    RangeView,
    index_tensor,
    pack_cameras,
)
from feast.data.scene import Scene
from feast.vision.sights import Sights
from preprocess.arrays import Array, Float32, Int32, Int64
from preprocess.geometry.adjacency import adjacency_tables
from preprocess.geometry.columns import column_heights
from preprocess.geometry.correspondences import Links, RegionMatch, match_regions, windows
from preprocess.geometry.nearest import NearestSearch
from preprocess.geometry.sorting import sorted_with_rows
from preprocess.geometry.views import transformed, view_matrix
from preprocess.geometry.voxels import Voxels, centroid_offsets, voxelize
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST
from preprocess.stages.neighbors import NEIGHBORS
from preprocess.stages.range_images import RANGE_IMAGES
from preprocess.stages.serialize import SERIALIZE, level_order
from preprocess.stages.voxelize import VOXELIZE, viewed_xyz

_SEEN_IN_TRAINING = 4096  # points of a sample; their neighbours in the image would add little


@dataclass(frozen=True)
class _Indices:
    """A scene's voxel structure, from the cache or built afresh."""

    xyz: Float32  # the points as they were voxelized
    to_scene: Array  # [3, 3] from that frame to the scene's
    voxels: Voxels
    orders: dict[str, list[Int32]]  # the cached ones, by level
    nearest: Callable[[Array], Int32]


def voxel_sample(scene: Scene, moved_by: Array, config: Config, random: np.random.Generator | None) -> Batch:
    """`moved_by` is the matrix that an intact scene has been multiplied by. `random` is for training."""
    inputs = config.inputs
    indices = _indices(scene, moved_by, config, random)
    cells = _range_cells(scene) if inputs.range_image else None
    features = [scene.features]
    if inputs.columns:
        features.append(column_heights(scene.xyz, inputs.columns))
    if inputs.height_in_voxel:
        layers = indices.voxels.levels[0].cells[:, 2].astype(np.float32).take(indices.voxels.point_to_voxel)
        features.append((indices.xyz[:, 2] / config.voxelize.size - layers)[:, None])
    dropping = config.augment.drop_images if config.augment.enabled else 0
    blind = not inputs.camera or inputs.image_features or (random and dropping and random.random() < dropping)
    return Batch(
        frame_ids=[scene.frames[0].id],
        sizes=(len(scene),),
        xyz=torch.from_numpy(scene.xyz),
        features=torch.from_numpy(np.hstack(features) if features[1:] else scene.features),
        classes=index_tensor(scene.classes),
        levels=_levels(indices, config.voxelize.size, inputs, random),
        range_view=RangeView(*map(index_tensor, cells)) if cells else None,
        camera_view=None
        if blind
        else _cameras(scene, indices, cells[1] if cells else None, config, inputs, random),
        image_features=_image_features(scene.sights, random) if scene.sights else None,
    )


def _image_features(sights: Sights, random: np.random.Generator | None) -> ImageFeatures | None:
    if not len(points := np.flatnonzero(sights.seen)):
        return None
    if random and len(points) > _SEEN_IN_TRAINING:
        points = np.sort(random.choice(points, _SEEN_IN_TRAINING, replace=False))
    own = sights.take(points)
    weights, cells = torch.from_numpy(own.weights), torch.from_numpy(own.cells)
    return ImageFeatures(index_tensor(points), index_tensor(own.corners), weights, cells)


def _indices(scene: Scene, moved_by: Array, config: Config, random: np.random.Generator | None) -> _Indices:
    """Whatever the cache does not hold is built, and only as far as this sample needs it."""
    frame, stored = scene.frames[0], list[str]()
    if scene.intact and frame.is_cached:
        xyz, to_scene, voxels = viewed_xyz(frame), view_matrix(frame.view).T @ moved_by, frame.load(VOXELIZE)
        stored = config.needed_stages
    else:
        xyz, to_scene = scene.xyz, np.eye(3)
        voxels = voxelize(xyz, config.voxelize.size, config.voxelize.levels)
    orders, centroids = {}, voxels.levels[0].centroids
    if SERIALIZE.name in stored:
        cached = frame.load(SERIALIZE)
        orders = cached.read(start=int(random.integers(cached.starts)) if random else 0)
    search = cache(lambda: NearestSearch(centroids))  # one for all cameras

    def nearest(rows: Array) -> Int32:
        if NEIGHBORS.name in stored:
            return frame.load(NEIGHBORS).nearest(rows)
        return search().nearest(centroids[rows], config.neighbors.k + 1)[:, 1:]

    return _Indices(xyz, to_scene, voxels, orders, nearest)


def _levels(
    indices: _Indices, edge: float, inputs: Inputs, random: np.random.Generator | None
) -> list[Level]:
    """In training only the coarsest gets its table of neighbours, from which `Batch.to` builds the others."""
    levels, finer, voxels = [], indices.xyz, indices.voxels
    tables = adjacency_tables(Voxels(voxels.levels[-1:]) if random else voxels)
    tables = [tables[0][:0]] * (len(voxels.levels) - len(tables)) + tables
    names = [name for name in dict.fromkeys(inputs.orders) if name != "feature"]
    start = int(random.integers(1, 2**31)) if random else 0
    for number, (level, table) in enumerate(zip(voxels.levels, tables, strict=True)):
        orders: dict[str, torch.Tensor] = {
            name: index_tensor(
                indices.orders[name][number] if name in indices.orders else level_order(level, name, start)
            )
            for name in names
        }
        offsets = transformed(centroid_offsets(finer, level), indices.to_scene / (edge * 2**number))
        levels.append(
            Level(
                (len(level.cells),),
                index_tensor(level.from_finer),
                torch.from_numpy(offsets),
                torch.from_numpy(level.cells),
                torch.from_numpy(table),
                orders,
            )
        )
        finer = level.centroids
    return levels


def _range_cells(scene: Scene) -> tuple[Int64, Int64]:
    """Each point's cell and each cell's point, with a range image for each of the scene's frames."""
    point_to_cell, images = np.full(len(scene), -1), []
    for number, frame in enumerate(scene.frames):
        image = frame.load(RANGE_IMAGES)
        cells = image.point_to_cell + number * image.cell_to_point.size
        places = _place_frame(scene.source, scene.rows, number, cells, point_to_cell)
        images.append(places.take(image.cell_to_point))
    return point_to_cell, np.stack(images)


@numba.njit(cache=True, nogil=True)
def _place_frame(source: Int64, rows: Int64, frame: int, cells: Int32, point_to_cell: Int64) -> Int64:
    """Fill in the cells of one frame's points, and return each of its rows' point in the scene, or -1."""
    # The extra last place answers for an empty cell. Of a point's pasted copies, any may fill its cell.
    places = np.full(len(cells) + 1, -1)
    for point, row in enumerate(rows):
        if source[point] == frame:
            point_to_cell[point], places[row] = cells[row], point
    return places


def _cameras(
    scene: Scene,
    indices: _Indices,
    cell_to_point: Int64 | None,
    config: Config,
    inputs: Inputs,
    random: np.random.Generator | None,
) -> CameraView | None:
    views = []
    for number, frame in enumerate(scene.frames):
        cloud, points = frame.load(INGEST), np.flatnonzero(scene.source == number)
        for camera, cached in enumerate(frame.load(CORRESPONDENCES)):
            links = _relinked(
                cached, len(cloud.xyz), scene.rows[points], points, indices.voxels.point_to_voxel
            )
            if not links.visible.any():
                continue
            image = cloud.image(camera, inputs.image_resize, rough=bool(random))
            links = replace(
                links, pixels=_rescaled(links.pixels, cloud.cameras[camera].size, image.shape[1::-1])
            )
            if random and config.augment.enabled:
                image, links = augment_view(image, links, config.augment, random)
            size = image.shape[1::-1]
            voxels = match_regions(links.voxel, links, size, inputs.image_stride)
            cells = None
            if cell_to_point is not None:
                match = match_regions(links.range_cell, links, size, inputs.image_stride)
                cells = _range_pairing(match, cell_to_point[number], number * cell_to_point[number].size)
            central = voxels.items[voxels.central]
            pairing = _pairing(voxels, voxels.items, np.column_stack([central, indices.nearest(central)]))
            views.append(
                CameraView([torch.from_numpy(image[None])], voxels.grid[0] * voxels.grid[1], pairing, cells)
            )
    return pack_cameras(views) if views else None


def _relinked(links: Links, frame_points: int, rows: Int64, points: Int64, point_to_voxel: Int32) -> Links:
    """A frame's links for the scene's `points`, which are its `rows`; still the nearest first."""
    link_of_row = np.full(frame_points, -1, np.int32)
    link_of_row[links.point] = np.arange(len(links.point))
    found = link_of_row.take(rows)
    linked = np.flatnonzero(found >= 0)
    kept, order = sorted_with_rows(found[linked].astype(np.int64))
    points = points[linked.take(order)]
    return replace(links.take(kept), point=points.astype(np.int32), voxel=point_to_voxel[points])


def _rescaled(pixels: Float32, size: tuple[int, ...], new_size: tuple[int, ...]) -> Float32:
    if size == new_size:
        return pixels
    last = np.nextafter(np.array(new_size, np.float32), 0)
    return np.minimum(pixels * np.divide(new_size, size, dtype=np.float32), last)


def _range_pairing(match: RegionMatch, cell_to_point: Int64, first_cell: int) -> Pairing:
    around = windows(match.items[match.central], cell_to_point.shape, wrap=True)
    filled = (around >= 0) & (cell_to_point.ravel()[around] >= 0)
    return _pairing(match, match.items + first_cell, np.where(filled, around + first_cell, -1))


def _pairing(match: RegionMatch, items: Array, slots: Array) -> Pairing:
    around = windows(match.regions, match.grid, wrap=False)
    return Pairing(*map(index_tensor, (match.regions[match.central], slots, items, around)))
