"""A loss: soft Dice, in place of the Lovász-softmax.

preset: demo
loss: {lovasz: 0, terms: [{name: "my_loss:Dice", weight: 1, smoothing: 0.5}]}
"""

from pydantic import PositiveFloat
from torch import Tensor

import feast


class Dice(feast.Loss):
    smoothing: PositiveFloat = 1.0

    def __call__(self, points: feast.ScoredPoints) -> Tensor:
        """`points` holds only the labelled points. Classes that they lack take no part."""
        probabilities = points.log_probabilities[:, points.present].exp()
        truth = points.classes[:, None] == points.present
        overlap, sizes = (probabilities * truth).sum(dim=0), probabilities.sum(dim=0) + truth.sum(dim=0)
        dice = (2 * overlap + self.smoothing) / (sizes + self.smoothing)
        return (1 - dice).sum() / max(len(dice), 1)  # a batch may have no labelled point
