"""Which pixel a point, a voxel or a range cell reads, and which of them a pixel or image region reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

from preprocess.arrays import Array, Bool, Float32, Int32, Int64
from preprocess.geometry.projection import Projection
from preprocess.geometry.range_image import RangeImage


@dataclass(frozen=True)
class Links:
    """A row for each point in front of one camera and inside its image, the nearest first."""

    point: Int32  # [M]
    voxel: Int32  # [M] the point's voxel at the finest level
    range_cell: Int32  # [M] row * width + column; -1 where a nearer point won the cell
    pixels: Float32  # [M, 2] (u, v)
    visible: Bool  # [M] false where a nearer surface hides the point from the camera

    def take(self, rows: Array | slice) -> "Links":
        if isinstance(rows, slice):
            return Links(**{name: values[rows] for name, values in vars(self).items()})
        places = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Links(**{name: values.take(places, axis=0) for name, values in vars(self).items()})


@dataclass(frozen=True)
class RegionMatch:
    """Voxels or range cells ("items") against the square regions of one image, numbered row by row."""

    items: Int32  # [I] the items that the camera sees, the nearest first
    pixels: Float32  # [I, 2] (u, v) of each item's nearest visible point
    regions: Int64  # [I] the region under that pixel
    central: Int64  # [R] rows of the above: the nearest item of each region that has one
    grid: tuple[int, int]  # regions down, regions across


def link_camera(
    projection: Projection, visible: Bool, point_to_voxel: Int32, range_image: RangeImage
) -> Links:
    nearest_first = np.argsort(projection.camera_xyz[:, 2], kind="stable")
    points = projection.points[nearest_first]
    cells = range_image.point_to_cell[points]
    return Links(
        point=points,
        voxel=point_to_voxel[points],
        range_cell=np.where(range_image.cell_to_point.ravel()[cells] == points, cells, -1),
        pixels=projection.pixels[nearest_first],
        visible=visible[nearest_first],
    )


def match_regions(items: Int32, links: Links, size: Sequence[int], stride: int) -> RegionMatch:
    """`items` is `links.voxel` or `links.range_cell`, and `size` the image's width and height."""
    rows = np.flatnonzero(links.visible & (items >= 0))
    rows = rows[first_occurrences(items[rows])]
    down, across = -(-size[1] // stride), -(-size[0] // stride)
    pixels = links.pixels.take(rows, axis=0)
    column, row = (pixels.astype(np.int64) // stride).T
    regions = row * across + column
    return RegionMatch(items[rows], pixels, regions, first_occurrences(regions), (down, across))


def first_occurrences(values: Array) -> Int64:
    """Ascending positions at which each of the non-negative values first appears."""
    return _first_occurrences(values.astype(np.int64), int(values.max(initial=0)) + 1)


def windows(cells: Array, grid: tuple[int, int], *, wrap: bool) -> Int64:
    """The 3x3 cells [N, 9] around each cell of a grid, -1 outside it. Column 4 is the cell itself."""
    return _windows(cells.astype(np.int64), int(grid[0]), int(grid[1]), wrap)


@numba.njit(cache=True, nogil=True)
def _windows(cells: Int64, height: int, width: int, wrap: bool) -> Int64:
    around = np.empty((len(cells), 9), np.int64)
    for place, cell in enumerate(cells):
        middle_row, middle_column = divmod(cell, width)
        for across in range(3):
            column = middle_column + across - 1
            if not 0 <= column < width:
                column = column % width if wrap else -1
            for down in range(3):
                row = middle_row + down - 1
                around[place, 3 * down + across] = (
                    row * width + column if 0 <= row < height and column >= 0 else -1
                )
    return around


@numba.njit(cache=True, nogil=True)
def _first_occurrences(values: Int64, bound: int) -> Int64:
    seen = np.zeros(bound, np.bool_)
    firsts = np.empty(len(values), np.int64)
    count = 0
    for place, value in enumerate(values):
        if not seen[value]:
            seen[value] = True
            firsts[count] = place
            count += 1
    return firsts[:count]
