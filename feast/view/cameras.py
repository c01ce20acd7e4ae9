"""Points over camera images."""

import cv2
import numpy as np

from feast.view.colours import MAGENTA, Legend, by_value
from feast.view.render import fitted
from feast.view.sheet import Panel, centred, column_width, in_rows
from preprocess.arrays import Array, UInt8
from preprocess.geometry.correspondences import Links
from preprocess.geometry.projection import project
from preprocess.stages.base import Frame
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST, Cloud

_TALLEST = 620  # pixels
_LEAST_ROOM = 24  # pixels for each dot; more dots would bury the photograph


def camera_rows(frame: Frame, *, linked: bool) -> list[list[Panel]]:
    """`linked` says whether the frame has correspondences, which know the hidden points."""
    cloud = frame.load(INGEST)
    columns = min(len(cloud.cameras), 3)
    panels = [
        _overlay(
            cloud, camera, frame.load(CORRESPONDENCES)[camera] if linked else None, column_width(columns)
        )
        for camera in range(len(cloud.cameras))
    ]
    return [list(row) for row in in_rows(panels, columns or 1)]


def draw_dots(image: UInt8, pixels: Array, rgb: Array, radius: int) -> None:
    """Squares around pixels (u, v). Later dots cover earlier ones."""
    ranks = np.zeros(image.shape[:2])
    column, row = np.clip(pixels.astype(np.int64), 0, np.subtract(image.shape[1::-1], 1)).T
    np.maximum.at(ranks, (row, column), np.arange(1.0, len(pixels) + 1))
    shown = cv2.dilate(ranks, np.ones([2 * radius + 1] * 2, np.uint8)).astype(np.int64)
    image[shown > 0] = rgb[shown[shown > 0] - 1]


def _overlay(cloud: Cloud, number: int, links: Links | None, width: int) -> Panel:
    camera = cloud.cameras[number]
    if links is None:
        projection = project(cloud.xyz, camera)
        points, pixels, visible = projection.points, projection.pixels, np.ones(len(projection.points), bool)
    else:
        points, pixels, visible = links.point, links.pixels, links.visible
    depth = cloud.xyz[points] @ camera.cloud_to_camera[2, :3] + camera.cloud_to_camera[2, 3]
    colouring = by_value("Depth", depth, "m", log=True)
    rgb = np.where(visible[:, None], colouring.rgb, MAGENTA)

    scale = min(width / camera.size[0], _TALLEST / camera.size[1])
    size = max(round(camera.size[0] * scale), 1), max(round(camera.size[1] * scale), 1)
    image = (0.75 * fitted(cloud.image(number), size)).astype(np.uint8)
    room = size[0] * size[1] / max(len(points), 1)  # pixels a point
    step = int(np.ceil(_LEAST_ROOM / room))
    order = np.argsort(-depth, kind="stable")[::step]
    draw_dots(image, pixels[order] * np.divide(size, camera.size), rgb[order], 2 if room > 200 else 1)

    title = f"Camera {number}, by depth: {len(points):,} points" + f" (1 in {step} drawn)" * (step > 1)
    if links is None:
        return Panel(f"{title}, occlusion not computed", centred(image, width), colouring.legend)
    legend = Legend([("hidden from the camera", MAGENTA)], colouring.legend.ends)
    return Panel(f"{title}, {np.count_nonzero(~visible):,} hidden", centred(image, width), legend)
