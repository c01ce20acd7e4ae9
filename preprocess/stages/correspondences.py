"""Links between pixels and points, voxels and range cells, camera after camera."""

from itertools import pairwise

import numpy as np

from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.geometry.correspondences import Links, link_camera
from preprocess.stages.base import Frame, Stage
from preprocess.stages.ingest import INGEST
from preprocess.stages.range_images import RANGE_IMAGES
from preprocess.stages.voxelize import VOXELIZE


def _compute(frame: Frame, _: None) -> NewEntry:
    cloud, point_to_voxel = frame.load(INGEST), frame.load(VOXELIZE).point_to_voxel
    cameras = [
        link_camera(cloud.xyz, camera, point_to_voxel, frame.load(RANGE_IMAGES)) for camera in cloud.cameras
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
