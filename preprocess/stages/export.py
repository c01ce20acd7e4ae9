"""One frame decoded into plain arrays. Per-point arrays are in the file's point order."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from preprocess.arrays import Array
from preprocess.geometry.adjacency import adjacency_tables
from preprocess.geometry.correspondences import match_regions
from preprocess.stages.base import Frame, Stage
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST
from preprocess.stages.neighbors import NEIGHBORS
from preprocess.stages.patches import HEIGHTS, PATCHES
from preprocess.stages.range_images import RANGE_IMAGES
from preprocess.stages.sampling import SAMPLING
from preprocess.stages.serialize import SERIALIZE
from preprocess.stages.voxelize import VOXELIZE


def export_frame(frame: Frame, stages: Iterable[Stage[Any]]) -> dict[str, Array]:
    exporters = {
        INGEST.name: _cloud,
        VOXELIZE.name: _voxels,
        RANGE_IMAGES.name: _range_image,
        CORRESPONDENCES.name: _correspondences,
        NEIGHBORS.name: _neighbours,
        SERIALIZE.name: _orders,
        SAMPLING.name: _samples,
        PATCHES.name: _heights,
    }
    arrays: dict[str, Array] = {}
    for stage in stages:
        arrays |= exporters[stage.name](frame) if stage.name in exporters else _own_arrays(frame, stage)
    return arrays


def _own_arrays(frame: Frame, stage: Stage[Any]) -> dict[str, Array]:
    arrays = {name: frame.entry(stage).read(name) for name in stage.arrays}
    for name, rows in arrays.items():
        if stage.arrays[name].dimensions[0] == "point":
            arrays[name] = frame.load(INGEST).in_file_order(rows, np.nan if rows.dtype.kind == "f" else 0)
    return arrays


def _cloud(frame: Frame) -> dict[str, Array]:
    cloud = frame.load(INGEST)
    return {
        "points": cloud.in_file_order(cloud.xyz + cloud.origin if cloud.origin.any() else cloud.xyz, np.nan),
        "origin": cloud.origin,
        "features": cloud.in_file_order(cloud.features, np.nan),
        "classes": cloud.in_file_order(cloud.classes, -1),
        "point_masked": cloud.in_file_order(np.zeros(len(cloud.xyz), bool), True),
        **{f"image_{camera}": cloud.image(camera) for camera in range(len(cloud.cameras))},
    }


def _voxels(frame: Frame) -> dict[str, Array]:
    voxels = frame.load(VOXELIZE)
    arrays = {"point_to_voxel": frame.load(INGEST).in_file_order(voxels.point_to_voxel, -1)}
    for number, (level, adjacent) in enumerate(zip(voxels.levels, adjacency_tables(voxels), strict=True)):
        arrays |= {f"cells_{number}": level.cells, f"centroids_{number}": level.centroids}
        arrays |= {f"counts_{number}": level.counts, f"adjacent_{number}": adjacent}
        if number:
            arrays[f"parents_{number - 1}"] = level.from_finer
    return arrays


def _range_image(frame: Frame) -> dict[str, Array]:
    cloud, image = frame.load(INGEST), frame.load(RANGE_IMAGES)
    pixels = np.stack(np.divmod(image.point_to_cell, image.cell_to_point.shape[1]), axis=1)
    return {
        "point_range_pixel": cloud.in_file_order(pixels, -1),
        "range_pixel_point": np.where(image.cell_to_point < 0, -1, cloud.file_rows[image.cell_to_point]),
    }


def _correspondences(frame: Frame) -> dict[str, Array]:
    cloud, cameras = frame.load(INGEST), frame.load(CORRESPONDENCES)
    range_shape = frame.load(RANGE_IMAGES).cell_to_point.shape
    counts = {
        "point": len(cloud.file_rows),
        "voxel": frame.load(VOXELIZE).sizes[0],
        "range_cell": np.prod(range_shape),
    }
    arrays: dict[str, Array] = {
        f"{kind}_pixel": np.full((len(cameras), count, 2), np.nan, np.float32)
        for kind, count in counts.items()
    }
    arrays["point_visible"] = np.zeros((len(cameras), counts["point"]), bool)
    for number, (camera, links) in enumerate(zip(cloud.cameras, cameras, strict=True)):
        arrays["point_pixel"][number, cloud.file_rows[links.point]] = links.pixels
        arrays["point_visible"][number, cloud.file_rows[links.point]] = links.visible
        for kind, items in (("voxel", links.voxel), ("range_cell", links.range_cell)):
            match = match_regions(items, links, camera.size, stride=1)
            arrays[f"{kind}_pixel"][number, match.items] = match.pixels
            arrays[f"pixel_{kind}_{number}"] = nearest = np.full(match.grid, -1, np.int32)
            nearest.flat[match.regions[match.central]] = match.items[match.central]
    return arrays


def _neighbours(frame: Frame) -> dict[str, Array]:
    return {"nearest_voxels": frame.load(NEIGHBORS).nearest(np.arange(frame.load(VOXELIZE).sizes[0]))}


def _orders(frame: Frame) -> dict[str, Array]:
    orders = frame.load(SERIALIZE).read(start=0)
    return {f"order_{name}_{number}": rows for name in orders for number, rows in enumerate(orders[name])}


def _heights(frame: Frame) -> dict[str, Array]:
    cells = frame.load(PATCHES)
    points = cells.read(np.arange(len(cells.places)))
    heights = np.empty((len(points.rows), len(HEIGHTS)), np.float32)
    heights[points.rows] = points.features[:, -len(HEIGHTS) :]
    return {"point_heights": frame.load(INGEST).in_file_order(heights, np.nan)}


def _samples(frame: Frame) -> dict[str, Array]:
    cloud, sampled = frame.load(INGEST), frame.load(SAMPLING)
    return {
        "sample_points": cloud.file_rows[sampled.rows],
        "point_to_sample": cloud.in_file_order(sampled.point_to_sample, -1),
    }
