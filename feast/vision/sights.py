"""Image features for points. They are held as cells of the encoder's grid, which many points share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from preprocess.arrays import Array, Bool, Float32, Int32


@dataclass(frozen=True)
class Sights:
    """A seen point's features are the weighted sum of the four cells around its pixel."""

    of_point: Int32  # [N] a row of `corners` and `weights`; -1 where no camera sees the point
    corners: Int32  # [M, 4] rows of `cells`
    weights: Float32  # [M, 4]
    cells: Float32  # [K, channels]

    @classmethod
    def none(cls, points: int) -> "Sights":
        return cls(
            np.full(points, -1, np.int32),
            np.empty((0, 4), np.int32),
            np.empty((0, 4), np.float32),
            np.empty((0, 0), np.float32),
        )

    @property
    def seen(self) -> Bool:
        return self.of_point >= 0

    def take(self, points: Array) -> "Sights":
        """Of these rows of the points, without the cells that none of them reads."""
        rows = self.of_point.take(points)
        kept = rows[seen := rows >= 0]
        rows[seen] = np.arange(len(kept))
        corners, is_read = self.corners.take(kept, axis=0), np.zeros(len(self.cells), bool)
        is_read[corners] = True
        places = is_read.cumsum(dtype=np.int32) - 1
        return Sights(rows, places.take(corners), self.weights.take(kept, axis=0), self.cells[is_read])

    def without(self, points: Array) -> "Sights":
        rows = self.of_point.copy()
        rows[points] = -1
        return replace(self, of_point=rows)


def joined_sights(parts: Sequence[Sights]) -> Sights:
    """Of the parts' points, end to end."""
    rows, corners, links, cells = [], [], 0, 0
    for part in parts:
        rows.append(np.where(part.seen, part.of_point + links, -1))
        corners.append(part.corners + cells)
        links, cells = links + len(part.corners), cells + len(part.cells)
    return Sights(
        np.concatenate(rows),
        np.concatenate(corners),
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.cells for part in parts if len(part.cells)] or [parts[0].cells]),
    )


def between_cells(places: Array, rows: int, columns: int) -> tuple[Int32, Float32]:
    """Bilinear corners and weights [M, 4] of places [M, 2], in cells across and down from a grid's corner."""
    last = np.array([columns - 1, rows - 1])
    centred = np.clip(places - 0.5, 0, last)
    low = centred.astype(np.int32)
    (left, top), (right, bottom), (x, y) = low.T, np.minimum(low + 1, last).T, (centred - low).T
    corners = [row * columns + column for row in (top, bottom) for column in (left, right)]
    weights = [down * across for down in (1 - y, y) for across in (1 - x, x)]
    return np.stack(corners, axis=1, dtype=np.int32), np.stack(weights, axis=1, dtype=np.float32)
