"""Which frames each optimiser step takes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from feast.config.training import TrainSettings
from feast.data.loader import Request


@dataclass(frozen=True)
class Schedule:
    """Every epoch takes each frame once, so its last step may be short."""

    frame_ids: Sequence[str]
    settings: TrainSettings

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.frame_ids) / self._frames_per_step)

    @property
    def steps(self) -> int:
        return self.steps_per_epoch * self.settings.epochs

    def frames_in(self, step: int) -> int:
        return min(
            self._frames_per_step, len(self.frame_ids) - step % self.steps_per_epoch * self._frames_per_step
        )

    def requests_from(self, step: int) -> Iterator[Request]:
        first_epoch, skipped = divmod(step, self.steps_per_epoch)
        size = self.settings.batch_size
        for epoch in range(first_epoch, self.settings.epochs):
            order = np.random.default_rng([self.settings.seed, epoch]).permutation(len(self.frame_ids))
            for start in range(
                skipped * self._frames_per_step if epoch == first_epoch else 0, len(order), size
            ):
                yield Request([self.frame_ids[place] for place in order[start : start + size]], epoch)

    @property
    def _frames_per_step(self) -> int:
        return self.settings.batch_size * self.settings.accumulate
