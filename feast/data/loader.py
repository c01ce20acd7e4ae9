"""Batches from the cache. A sample's randomness comes from the seed, the epoch and the frame's ID alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from feast.config.schema import Config
from feast.data.batch import Batch, pack
from feast.data.sample import load_sample
from preprocess.errors import InputError
from preprocess.stages.store import FrameStore


class Request(NamedTuple):
    frame_ids: Sequence[str]
    epoch: int | None  # None: for evaluation


@dataclass
class CachedBatches(Dataset[Batch | InputError]):
    store: FrameStore
    config: Config

    def __getitem__(self, request: Request) -> Batch | InputError:
        """The user's fault is returned, since the loader would bury a raised one in a traceback."""
        try:
            return pack([self._sample(frame_id, request.epoch) for frame_id in request.frame_ids])
        except InputError as error:
            return error

    def _sample(self, frame_id: str, epoch: int | None) -> Batch:
        random = (
            None
            if epoch is None
            else np.random.default_rng([self.config.train.seed, epoch, *frame_id.encode()])
        )
        return load_sample(self.store.frame(frame_id), self.config, random)


def load_batches(
    store: FrameStore, config: Config, requests: Iterable[Request], workers: int
) -> Iterable[Batch]:
    loader: Iterable[Batch | InputError] = DataLoader(
        CachedBatches(store, config),
        sampler=requests,
        batch_size=None,
        collate_fn=_unchanged,
        num_workers=workers,
        multiprocessing_context="spawn" if workers else None,  # OpenMP does not survive a fork
        generator=torch.Generator(),  # leaves the model's random state alone
    )
    for batch in loader:
        if isinstance(batch, InputError):
            raise batch
        yield batch


def _unchanged(batch: Any) -> Any:
    return batch
