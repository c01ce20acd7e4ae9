"""An orthographic picture of a cloud, with a depth buffer in NumPy."""

import cv2
import numpy as np

from feast.view.colours import BACKGROUND
from preprocess.arrays import Array, Float64, UInt8
from preprocess.capture import Kind

Size = tuple[int, int]  # width, height

AZIMUTH, ELEVATION = np.radians(20), np.radians(38)
_OVERSAMPLING = 2
# In mean spacings on the screen. Walls should close up, and a scan's rings should not.
_POINT_SIZES = {"scan": 0.9, "room": 2.0, "object": 1.4}
_TALLEST_ROOM = 8.0  # metres


def view_axes() -> Float64:
    """Rows: rightward and downward on the screen, and toward the viewer. z is up."""
    right = np.array([np.cos(AZIMUTH), np.sin(AZIMUTH), 0])
    toward = np.array([right[1] * np.cos(ELEVATION), -right[0] * np.cos(ELEVATION), np.sin(ELEVATION)])
    return np.stack([right, np.cross(right, toward), toward])


def cut_height(xyz: Array, kind: Kind) -> float:
    """The height above which a room's ceiling would hide the rest; infinite where there is none."""
    low, high = np.percentile(xyz[:, 2], [0.5, 99.5])
    cut = high - 0.15 * (high - low)
    covered = kind == "room" and 2 < high - low < _TALLEST_ROOM and np.mean(xyz[:, 2] > cut) > 0.15
    return float(cut) if covered else np.inf


def framed(coordinates: Array, kind: Kind) -> tuple[Array, Array]:
    """The middle and the extent of what is worth showing. A scan thins out, so its rim is left out."""
    rim = {"scan": 2.5, "room": 0.1, "object": 0}[kind]
    low, high = np.percentile(coordinates, [rim, 100 - rim], axis=0)
    return (low + high) / 2, np.maximum(high - low, 1e-3)


class Rendering:
    """Which point each pixel shows. It is worked out once and painted in any number of colourings."""

    def __init__(self, xyz: Array, kind: Kind, size: Size) -> None:
        rows = np.flatnonzero(xyz[:, 2] <= cut_height(xyz, kind))
        self.size = size
        width, height = canvas = np.multiply(size, _OVERSAMPLING)
        seen = xyz[rows] @ view_axes().T
        middle, extent = framed(seen[:, :2], kind)
        scale = 0.92 * (canvas / extent).min()
        pixels = np.floor((seen[:, :2] - middle) * scale + canvas / 2)
        inside = np.flatnonzero(((pixels >= 0) & (pixels < canvas)).all(axis=1))
        order = inside[np.argsort(seen[inside, 2], kind="stable")]

        # A nearer point has a higher rank, so a dilation draws discs that hide each other correctly.
        ranks = np.zeros((height, width))
        column, row = pixels[order].astype(np.int64).T
        np.maximum.at(ranks, (row, column), np.arange(1.0, len(order) + 1))
        spacing = scale * np.sqrt(extent.prod() / len(rows))
        diameter = int(np.clip(spacing * _POINT_SIZES[kind], 3, 13)) | 1
        disc = cv2.getStructuringElement(
            cv2.MORPH_ELLIPSE if diameter > 3 else cv2.MORPH_RECT, [diameter] * 2
        )
        shown = cv2.dilate(ranks, disc).astype(np.int64)
        self._points = np.r_[-1, rows[order]][shown]
        self._light = _light(np.r_[-np.inf, seen[order, 2] * scale].astype(np.float32)[shown], diameter)

    def paint(self, rgb: UInt8) -> UInt8:
        return fitted(self.paint_large(rgb), self.size)

    def paint_large(self, rgb: UInt8) -> UInt8:
        """Oversampled, for a page that shrinks the picture itself and can enlarge it."""
        image = np.vstack([rgb, np.array(BACKGROUND, np.uint8)]).take(self._points, axis=0)
        return (image * self._light[..., None]).astype(np.uint8)


def fitted(image: UInt8, size: Size) -> UInt8:
    """Enlarging keeps pixels crisp, since they are data."""
    interpolation = cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_NEAREST
    return np.asarray(cv2.resize(image, size, interpolation=interpolation), np.uint8)


def _light(nearness: Array, diameter: int) -> Array:
    """Darken what lies just behind something nearer, which outlines shapes without needing normals."""
    drawn = np.isfinite(nearness)
    nearness = np.where(drawn, nearness, np.float32(-1e9))
    behind = cv2.dilate(nearness, np.ones((5, 5), np.uint8)) - nearness
    return np.where(drawn, 1 - 0.45 * np.clip(behind / (8 * diameter) - 0.15, 0, 1), np.float32(1))
