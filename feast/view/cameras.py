"""Points over camera images."""

from dataclasses import dataclass

import cv2
import numpy as np

from feast.view.colours import MAGENTA, Legend, by_value
from feast.view.render import Size, fitted
from feast.view.sheet import Panel, centred, column_width, in_rows
from feast.view.thinning import spread_rows
from preprocess.arrays import Array, UInt8
from preprocess.geometry.projection import project
from preprocess.stages.base import Frame
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST

_TALLEST = 620  # pixels
_LEAST_ROOM = 24  # pixels for each dot; more dots would bury the photograph


@dataclass(frozen=True)
class Dots:
    """A camera's points, the farthest first."""

    title: str
    pixels: Array  # [N, 2] (u, v)
    rgb: Array  # [N, 3]
    legend: Legend


def camera_rows(frame: Frame, *, linked: bool) -> list[list[Panel]]:
    count = len(frame.load(INGEST).cameras)
    columns = min(count, 3)
    panels = [_overlay(frame, camera, column_width(columns), linked=linked) for camera in range(count)]
    return [list(row) for row in in_rows(panels, columns or 1)]


def camera_dots(frame: Frame, number: int, most: int, *, linked: bool) -> Dots:
    """`linked` says whether the frame has correspondences, which know the hidden points."""
    cloud = frame.load(INGEST)
    camera = cloud.cameras[number]
    if linked:
        links = frame.load(CORRESPONDENCES)[number]
        points, pixels, visible = links.point, links.pixels, links.visible
    else:
        projection = project(cloud.xyz, camera)
        points, pixels, visible = projection.points, projection.pixels, np.ones(len(projection.points), bool)
    drawn = spread_rows(len(points), most)
    depth = cloud.xyz[points[drawn]] @ camera.cloud_to_camera[2, :3] + camera.cloud_to_camera[2, 3]
    colouring, order = by_value("Depth", depth, "m", log=True), np.argsort(-depth, kind="stable")
    rgb = np.where(visible[drawn, None], colouring.rgb, MAGENTA)

    title = f"Camera {number}, by depth: {len(points):,} points" + f" ({most:,} drawn)" * (len(points) > most)
    title += f", {np.count_nonzero(~visible):,} hidden" if linked else ", occlusion not computed"
    legend = Legend([("hidden from the camera", MAGENTA)] * linked, colouring.legend.ends)
    return Dots(title, pixels[drawn[order]], rgb[order], legend)


def scaled_size(size: Size, scale: float) -> Size:
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def draw_dots(image: UInt8, pixels: Array, rgb: Array, radius: int) -> None:
    """Squares around pixels (u, v). Later dots cover earlier ones."""
    ranks = np.zeros(image.shape[:2])
    column, row = np.clip(pixels.astype(np.int64), 0, np.subtract(image.shape[1::-1], 1)).T
    np.maximum.at(ranks, (row, column), np.arange(1.0, len(pixels) + 1))
    shown = cv2.dilate(ranks, np.ones([2 * radius + 1] * 2, np.uint8)).astype(np.int64)
    image[shown > 0] = rgb[shown[shown > 0] - 1]


def _overlay(frame: Frame, number: int, width: int, *, linked: bool) -> Panel:
    cloud = frame.load(INGEST)
    full = cloud.cameras[number].size
    size = scaled_size(full, min(width / full[0], _TALLEST / full[1]))
    dots = camera_dots(frame, number, max(size[0] * size[1] // _LEAST_ROOM, 1), linked=linked)
    image = (0.75 * fitted(cloud.image(number), size)).astype(np.uint8)
    room = size[0] * size[1] / max(len(dots.pixels), 1)  # pixels a point
    draw_dots(image, dots.pixels * np.divide(size, full), dots.rgb, 2 if room > 200 else 1)
    return Panel(dots.title, centred(image, width), dots.legend)
