"""Which frames each optimiser step takes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from feast.config.training import TrainSettings
from feast.data.loader import BatchRequest
from feast.runtime.ranks import Ranks

_CANDIDATES = 10


@dataclass(frozen=True)
class Schedule:
    """Every epoch takes each frame once, so its last step may be short. Ranks share a step's frames."""

    frame_ids: Sequence[str]
    settings: TrainSettings
    ranks: Ranks = field(default_factory=Ranks)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.frame_ids) / self._frames_per_step)

    @property
    def steps(self) -> int:
        whole = self.steps_per_epoch * self.settings.epochs
        return min(whole, self.settings.max_steps or whole)

    def epochs_ended(self, steps: int) -> int:
        """After so many steps. The last step ends an epoch, even one that `max_steps` cuts short."""
        return (math.ceil if steps == self.steps else math.floor)(steps / self.steps_per_epoch)

    def is_candidate(self, epoch: int) -> bool:
        """Whether `train.keep: best` may keep it. The curves' own validations must not change the weights."""
        epochs = self.epochs_ended(self.steps)
        return epoch * _CANDIDATES // epochs > (epoch - 1) * _CANDIDATES // epochs

    def frames_in(self, step: int) -> int:
        return min(
            self._frames_per_step, len(self.frame_ids) - step % self.steps_per_epoch * self._frames_per_step
        )

    def batches_in(self, step: int) -> int:
        """For this rank, which may have none."""
        return math.ceil(
            len(range(self.ranks.own, self.frames_in(step), self.ranks.count)) / self.settings.batch_size
        )

    def requests_from(self, step: int) -> Iterator[BatchRequest]:
        first_epoch, skipped = divmod(step, self.steps_per_epoch)
        size, per_step = self.settings.batch_size, self._frames_per_step
        for epoch in range(first_epoch, self.settings.epochs):
            order = np.random.default_rng([self.settings.seed, epoch]).permutation(len(self.frame_ids))
            for first in range(skipped * per_step if epoch == first_epoch else 0, len(order), per_step):
                own = order[first : first + per_step][self.ranks.own :: self.ranks.count]
                for start in range(0, len(own), size):
                    yield BatchRequest([self.frame_ids[place] for place in own[start : start + size]], epoch)

    @property
    def _frames_per_step(self) -> int:
        return self.settings.batch_size * self.settings.accumulate
