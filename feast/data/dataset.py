"""A split of the cache as a torch Dataset."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch.utils.data import Dataset

from feast.data.batch import Clouds
from feast.data.cache import Cache
from feast.data.pasting import Bank, cut_objects, scans_to_cut
from feast.data.patches import frame_weights
from feast.data.samplers import Sampler
from preprocess.arrays import Float64
from preprocess.errors import InputError
from preprocess.stages.base import Frame


class FrameDataset(Dataset[Clouds]):
    """Each item is a batch of one. The training split is augmented and cropped; the others come whole."""

    def __init__(self, cache: Cache, split: str = "train", *, augment: bool | None = None) -> None:
        if split not in cache.splits:
            raise InputError(f"there is no split {split!r}. Choose from {', '.join(cache.splits)}.")
        self.store, self.config, self.frame_ids = cache.store, cache.config, cache.splits[split]
        self.sampler: Sampler = cache.config.model.sampler(cache.config)
        self._augments = split == "train" if augment is None else augment
        self._draws = bool(self._augments and cache.config.patches.voxels)
        # What an epoch runs over. Each patch draws its own frame.
        self.items = (
            [f"patch {n}" for n in range(self.config.patches.per_epoch)] if self._draws else self.frame_ids
        )
        self._views = cache.config.views if split == "train" else 1

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Clouds:
        """Randomness comes from torch's generator, which a DataLoader seeds for each worker and epoch."""
        if not self._augments:
            return self.sampler.whole_batch(self.store.frame(self.frame_ids[index]))
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        return self.sample(self.items[index], random)[0].to("cpu")

    def sample(self, item: str, random: np.random.Generator) -> tuple[Clouds, bool]:
        """A training sample, which `to` completes, and whether its indices had to be rebuilt."""

        def partner() -> Frame:
            count = len(self.frame_ids)
            place = random.choice(count, p=self._frame_weights) if self._draws else random.integers(count)
            return self.store.frame(self.frame_ids[int(place)])

        frame = partner() if self._draws else self.store.frame(item, view=int(random.integers(self._views)))
        return self.sampler.sample(frame, partner, random, self._objects)

    @cached_property
    def _frame_weights(self) -> Float64:
        return frame_weights(list(map(self.store.frame, self.frame_ids)), self.config.patches.balance)

    @cached_property
    def _objects(self) -> Bank:
        settings = self.config.augment
        if not (settings.enabled and settings.paste):
            return ()
        frames = map(self.store.frame, scans_to_cut(self.frame_ids))
        return cut_objects(map(self.sampler.whole, frames), settings)


def collate[Sample: Clouds](samples: Sequence[Sample]) -> Sample:
    """Pack samples end to end, as a DataLoader's `collate_fn`."""
    return samples[0] if len(samples) == 1 else type(samples[0]).pack(samples)
