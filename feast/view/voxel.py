"""One voxel up close: its neighbours and its pixels."""

from collections.abc import Collection

import cv2
import numpy as np

from feast.view.cameras import draw_dots
from feast.view.colours import BACKGROUND, GREY, Legend
from feast.view.render import Size, view_axes
from feast.view.sheet import Panel, column_width
from feast.view.subject import ROLES, Subject
from preprocess.arrays import Array, UInt8
from preprocess.errors import InputError
from preprocess.stages.base import Frame
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.voxelize import VOXELIZE

# The three faces of a cube that the viewer sees, and how bright each is
_FACES = (
    ([(-1, -1, 1), (1, -1, 1), (1, 1, 1), (-1, 1, 1)], 1.0),
    ([(-1, -1, -1), (1, -1, -1), (1, -1, 1), (-1, -1, 1)], 0.75),
    ([(1, -1, -1), (1, 1, -1), (1, 1, 1), (1, -1, 1)], 0.55),
)


def choose_voxel(frame: Frame, stages: Collection[str], asked: int | None) -> int | None:
    """Unless one is asked for, a well-filled voxel, in a camera's view if there is one."""
    if asked is None and VOXELIZE.name not in stages:
        return None
    counts = frame.load(VOXELIZE).levels[0].counts
    if asked is not None:
        if not 0 <= asked < len(counts):
            raise InputError(f"frame {frame.id} has no voxel {asked}; its voxels are 0 to {len(counts) - 1}.")
        return asked
    cameras = frame.load(CORRESPONDENCES) if CORRESPONDENCES.name in stages else []
    seen = next((links.voxel[links.visible] for links in cameras if links.visible.any()), None)
    # The nearest voxels are the fullest, but lie at the image's edge.
    candidates = np.arange(len(counts)) if seen is None else seen[len(seen) // 3 :]
    return int(candidates[counts[candidates].argmax()])


def voxel_panels(subject: Subject) -> list[Panel]:
    """The neighbours, then the pixels in the first two cameras that have the voxel in their image."""
    if subject.voxel is None:
        return []
    size = column_width(3), 340
    cameras = subject.frame.load(CORRESPONDENCES) if subject.sight else []
    showing = [number for number, links in enumerate(cameras) if subject.voxel in links.voxel]
    return [_neighbours(subject, size), *(_pixels(subject, camera, size) for camera in showing[:2])]


def _neighbours(subject: Subject, size: Size) -> Panel:
    level, roles = subject.frame.load(VOXELIZE).levels[0], subject.roles
    offsets = level.cells - level.cells[subject.voxel]
    reach = max(np.abs(offsets[roles > 0]).max(), 2) + 1
    rows = np.flatnonzero(np.abs(offsets).max(axis=1) <= reach)
    axes, scale = view_axes(), size[1] / (2.2 * reach)
    image = np.full((size[1], size[0], 3), BACKGROUND, np.uint8)
    # Other voxels go first and small, and the chosen one last, so that nothing of interest is hidden.
    for row in rows[np.lexsort([offsets[rows] @ axes[2], roles[rows] > 0, rows == subject.voxel])]:
        for corners, light in _FACES:
            face = (offsets[row] + np.multiply(corners, 0.33 if roles[row] else 0.12)) @ axes[:2].T
            outline = np.rint(16 * (face * scale + np.divide(size, 2))).astype(np.int32)
            colour = [light * part for part in ROLES[roles[row]][1]]
            cv2.fillConvexPoly(image, outline, colour, cv2.LINE_AA, shift=4)
    title = f"Voxel {subject.voxel} (points: {level.counts[subject.voxel]:,}) and its neighbours"
    return Panel(title, image, subject.focus["neighbour"].legend)


def _pixels(subject: Subject, camera: int, size: Size) -> Panel:
    links = subject.frame.load(CORRESPONDENCES)[camera]
    roles = subject.roles[links.voxel]
    middle = np.median(links.pixels[links.voxel == subject.voxel], axis=0)
    reach = np.maximum(1.4 * np.abs(links.pixels[roles > 0] - middle).max(axis=0), 24)
    scale = (np.divide(size, 2) / reach).min()
    shift = np.divide(size, 2) - scale * middle
    image = _zoomed(subject.cloud.image(camera), scale, shift, size)

    pixels = links.pixels * scale + shift
    rows = np.flatnonzero((roles > 0) & ((pixels >= 0) & (pixels < size)).all(axis=1))
    rows = rows[np.argsort(roles[rows], kind="stable")]
    palette = np.array([ROLES[role][1] for role in sorted(ROLES)])
    draw_dots(image, pixels[rows], np.where(links.visible[rows, None], palette[roles[rows]], GREY), 2)
    swatches = [ROLES[role] for role in ROLES if role in roles[rows]]
    hidden = [] if links.visible[rows].all() else [("hidden", GREY)]
    title = f"Their pixels in camera {camera}, around ({middle[0]:.0f}, {middle[1]:.0f})"
    return Panel(title, image, Legend(swatches + hidden))


def _zoomed(image: UInt8, scale: float, shift: Array, size: Size) -> UInt8:
    # OpenCV counts from a pixel's centre, and (u, v) from its corner.
    matrix = np.column_stack([scale * np.eye(2), shift + (scale - 1) / 2])
    zoomed = cv2.warpAffine(image, matrix, size, flags=cv2.INTER_NEAREST, borderValue=BACKGROUND)
    return np.asarray(zoomed, np.uint8)
