"""Links between pixels and points, voxels and range cells, camera after camera."""

from itertools import pairwise

import numpy as np

from preprocess.arrays import Bool
from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.geometry.correspondences import Links, link_camera
from preprocess.geometry.occlusion import visible_points
from preprocess.geometry.projection import Projection, project
from preprocess.geometry.room_visibility import visible_by_depth, visible_in_room
from preprocess.stages.base import Frame, Stage
from preprocess.stages.ingest import INGEST, Cloud
from preprocess.stages.range_images import RANGE_IMAGES
from preprocess.stages.voxelize import VOXELIZE


def _visible(cloud: Cloud, camera: int, projection: Projection) -> Bool:
    if depth := cloud.depth(camera):
        return visible_by_depth(projection, depth)
    return (visible_points if cloud.kind == "scan" else visible_in_room)(projection, cloud.cameras[camera])


def _compute(frame: Frame, _: None) -> NewEntry:
    cloud, point_to_voxel = frame.load(INGEST), frame.load(VOXELIZE).point_to_voxel
    projections = (project(cloud.xyz, camera) for camera in cloud.cameras)
    cameras = [
        link_camera(projection, _visible(cloud, camera, projection), point_to_voxel, frame.load(RANGE_IMAGES))
        for camera, projection in enumerate(projections)
    ]
    targets = [np.stack([links.point, links.voxel, links.range_cell], axis=1) for links in cameras]
    arrays = {
        "targets": np.concatenate([np.empty((0, 3), np.int32), *targets]),
        "pixels": np.concatenate([np.empty((0, 2), np.float32), *(links.pixels for links in cameras)]),
        "visible": np.concatenate([np.empty(0, bool), *(links.visible for links in cameras)]),
    }
    return NewEntry(arrays, {"links": [len(links.point) for links in cameras]})


def _decode(entry: Entry, _: Frame) -> list[Links]:
    points, voxels, cells = entry.read("targets").T
    links = Links(points, voxels, cells, entry.read("pixels"), entry.read("visible"))
    return [links.take(slice(*span)) for span in pairwise(np.cumsum([0, *entry.facts["links"]]))]


CORRESPONDENCES = Stage(
    name="correspondences",
    version=1,
    reads=(INGEST, VOXELIZE, RANGE_IMAGES),
    arrays={
        "targets": ArraySpec(
            ("link", "target"),
            "point, voxel and range cell (-1 if another point won it) of each point in an image, "
            "the nearest first; facts.links counts each camera's rows",
        ),
        "pixels": ArraySpec(("link", "uv"), "(u, v); the pixel is (floor(u), floor(v))"),
        "visible": ArraySpec(("link",), "false where a nearer surface hides the point from the camera"),
    },
    compute=_compute,
    decode=_decode,
)
