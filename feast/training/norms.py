"""Batch norms that have no statistics yet must forget their arbitrary start, even in a short run."""

from torch import nn

_Norm = nn.BatchNorm1d | nn.BatchNorm2d
_USUAL_MOMENTUM = 0.1
_REMEMBERED_SHARE = 0.1  # of a run, at most: earlier steps had other weights


class NormWarmup:
    """A new norm averages all steps, until its own momentum is the faster. Pretrained ones are spared."""

    def __init__(self, model: nn.Module, steps: int) -> None:
        """`model` is as the run began, so that a resumed run finds the same norms new."""
        least = min(_USUAL_MOMENTUM, 1 / (_REMEMBERED_SHARE * steps))
        self._final_momentum = {
            norm: max(norm.momentum, least)
            for norm in model.modules()
            if isinstance(norm, _Norm) and norm.momentum is not None and _is_new(norm)
        }

    def prepare(self, step: int) -> None:
        """For the step that follows `step` finished ones."""
        for norm, momentum in self._final_momentum.items():
            norm.momentum = max(momentum, 1 / (step + 1))

    @property
    def is_over(self) -> bool:
        return all(norm.momentum == final for norm, final in self._final_momentum.items())


def _is_new(norm: _Norm) -> bool:
    """Told by the statistics, since published weights may lack their count of batches."""
    assert norm.running_mean is not None and norm.running_var is not None
    return bool((norm.running_mean == 0).all() and (norm.running_var == 1).all())
