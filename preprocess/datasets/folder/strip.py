"""One cloud alone is split by area: a strip along one of its sides is held out, behind a gap."""

from itertools import product

import numpy as np
from pydantic import BaseModel

from preprocess.arrays import Array, Bool, Int32
from preprocess.intake.sample import FEWEST_POINTS, sample_rows

_HELD_OUT_SHARE, _WIDEST_GAP = 0.2, 0.05  # of the labelled points
_GAP, _CONTEXT = 32, 512  # spacings of the points
_SAMPLED = 2**16


class Strip(BaseModel):
    """The points with `sign * xyz[axis] > start`."""

    axis: int
    sign: int
    start: float
    gap: float
    context: float

    def __str__(self) -> str:
        bound = f"{'xy'[self.axis]} {'>' if self.sign > 0 else '<'} {self.sign * self.start:.2f} m"
        return f"the part with {bound}, behind a gap of {self.gap:.3g} m,"

    def side(self, xyz: Array, rows: Int32, *, held_out: bool) -> tuple[Int32, Bool]:
        """The rows of one side, and which of them keep their labels.

        The held-out side has its surroundings too, so that it is labelled as it would be in the whole cloud.
        """
        beyond = self.sign * xyz[rows, self.axis] - self.start
        taken = beyond > -self.context if held_out else beyond <= -self.gap
        return rows[taken], (beyond[taken] > 0) == held_out


def strip_to_hold_out(xyz: Array, labelled: Int32, ids: Array, spacing: float) -> Strip | None:
    """Of the four sides, the one that has most nearly its share of each class."""
    if len(rows := sample_rows(xyz, labelled, _SAMPLED)) < FEWEST_POINTS:
        return None
    _, classes, counts = np.unique(ids[rows], return_inverse=True, return_counts=True)
    ranked = []
    for axis, sign in product(range(2), (1, -1)):
        along = sign * xyz[rows, axis].astype(np.float64)
        before, start = np.quantile(along, [1 - _HELD_OUT_SHARE - _WIDEST_GAP, 1 - _HELD_OUT_SHARE]).tolist()
        if along.min() < before and start < along.max():
            shares = np.bincount(classes[along > start], minlength=len(counts)) / counts
            gap, context = min(_GAP * spacing, start - before), _CONTEXT * spacing
            strip = Strip(axis=axis, sign=sign, start=round(start, 2), gap=gap, context=context)
            ranked.append((np.abs(np.sqrt(shares) - _HELD_OUT_SHARE**0.5).sum(), strip))
    return min(ranked, key=lambda one: one[0])[1] if ranked else None
