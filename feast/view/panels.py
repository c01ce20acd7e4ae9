"""Which pictures a frame's sheet holds."""

from collections.abc import Iterable, Sequence

import numpy as np

from feast.view.cameras import camera_rows
from feast.view.colours import BACKGROUND, Colouring, by_value
from feast.view.render import Rendering, fitted
from feast.view.sheet import Panel, column_width, in_rows
from feast.view.subject import MOST_POINTS, Subject
from feast.view.thinning import spread_rows
from feast.view.voxel import voxel_panels
from preprocess.stages.range_images import RANGE_IMAGES
from preprocess.stages.voxelize import VOXELIZE

Rows = list[Sequence[Panel]]
_CLOSE_UP = 3  # edges of the coarsest voxels, on each side of the chosen voxel


def sheet_rows(subject: Subject) -> Rows:
    subject = subject.thinned()
    groups = subject.labels, subject.sight, subject.orders, subject.samples, subject.measured
    whole = _cloud_rows(subject, [colouring for group in groups for colouring in group.values()])
    cameras = camera_rows(subject.frame, linked=bool(subject.sight))
    return [*whole, *range_rows(subject), *cameras, _levels(subject), voxel_panels(subject)]


def overview_rows(subject: Subject) -> Rows:
    """What shows whether labels and calibration fit the points."""
    subject = subject.thinned()
    colourings = [*(subject.labels | subject.sight | subject.measured).values()][:3]
    return [*_cloud_rows(subject, colourings), *camera_rows(subject.frame, linked=bool(subject.sight))]


def _cloud_rows(subject: Subject, colourings: Iterable[Colouring]) -> Rows:
    rendering = Rendering(subject.xyz, subject.cloud.kind, (column_width(3), 380))
    return in_rows([_painted(rendering, colouring) for colouring in colourings], 3)


def _painted(rendering: Rendering, colouring: Colouring, note: str = "") -> Panel:
    return Panel(colouring.title + note, rendering.paint(colouring.rgb), colouring.legend)


def range_rows(subject: Subject) -> Rows:
    if RANGE_IMAGES.name not in subject.stages:
        return []
    points, width = subject.frame.load(RANGE_IMAGES).cell_to_point, column_width(1)
    rows, columns = points.shape
    size = width, int(np.clip(width * rows / columns, 110, 360))
    title = f"Range image, {rows} x {columns}, {np.mean(points >= 0):.0%} filled"
    filled = subject.only(points[points >= 0])
    if not len(filled.xyz):
        return []
    distance = by_value(title, np.linalg.norm(filled.xyz, axis=1), "m", log=True)
    label = filled.labels.get("prediction", filled.labels["truth"])
    pictures: Rows = []
    for caption, colouring in ((title, distance), (f"Range image: {label.title.lower()}", label)):
        image = np.full((rows, columns, 3), BACKGROUND, np.uint8)
        image[points >= 0] = colouring.rgb
        pictures.append([Panel(caption, fitted(image, size), colouring.legend)])
    return pictures


def _levels(subject: Subject) -> list[Panel]:
    """Around the chosen voxel, since in the whole frame a voxel is smaller than a pixel."""
    if subject.voxel is None:
        return []
    voxels = subject.frame.load(VOXELIZE)
    cells = voxels.levels[0].cells
    near = np.abs(cells - cells[subject.voxel]).max(axis=1) <= _CLOSE_UP * 2 ** (len(voxels.levels) - 1)
    size = column_width(max(len(voxels.levels), 3)), 280
    rows = np.flatnonzero(near[voxels.point_to_voxel])
    close = subject.only(rows[spread_rows(len(rows), MOST_POINTS)])
    rendering = Rendering(close.xyz, "object", size)
    return [_painted(rendering, level, ", close up") for level in close.levels.values()]
