"""What a network makes of each point, gathered from the tiles, pieces or blocks that it read."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from preprocess.arrays import Array, Bool, Float32, Int32
from preprocess.capture import IGNORED


@dataclass(frozen=True)
class Verdict:
    """A point that no network read has the class IGNORED, and its confidence and probabilities are 0."""

    classes: Array  # [N] int16
    confidence: Float32  # [N] the probability of that class
    probabilities: Float32 | None = None  # [N, classes], on request
    without_camera: Array | None = None  # [N] int16 classes, on request

    @classmethod
    def blank(cls, points: int, probabilities: int = 0, *, without_camera: bool = False) -> Self:
        """With room for so many `probabilities` a point."""
        return cls(
            np.full(points, IGNORED, np.int16),
            np.zeros(points, np.float32),
            np.zeros((points, probabilities), np.float32) if probabilities else None,
            np.full(points, IGNORED, np.int16) if without_camera else None,
        )

    def put_block(self, rows: Int32, own: Bool, order: Int32, block: Self) -> None:
        """Take over what a block of these `rows` says of its `own` ones. It has them in the `order` given.

        A verdict on a whole object goes to each of its points.
        """
        kept = slice(None) if own.all() else own[order]
        targets = rows[order[kept]]
        for values, given in zip(vars(self).values(), vars(block).values(), strict=True):
            if values is not None:
                values[targets] = given if len(given) < len(order) else given[kept]
