"""Batches from the cache. A sample's randomness comes from the seed, the epoch and the frame's ID alone."""

import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from feast.data.batch import Clouds, Pinnable
from feast.data.dataset import FrameDataset, collate
from feast.data.parcel import Parcel
from feast.data.samplers import Sampler, Tile
from feast.runtime.memory import keep_freed_memory
from feast.runtime.signals import STOP_SIGNALS
from preprocess.arrays import Array
from preprocess.errors import InputError
from preprocess.stages.base import Frame
from preprocess.stages.store import Frames

_GRACE_SECONDS = 25


class BatchRequest(NamedTuple):
    frame_ids: Sequence[str]
    epoch: int


class TileRequest(NamedTuple):
    frame_id: str
    number: int
    matrix: Array | None


@dataclass(frozen=True)
class TrainingBatch(Pinnable):
    microbatches: list[Clouds]  # a forward pass each
    rebuilt: int  # samples that could not use cached indices


@dataclass(frozen=True)
class TrainingBatches:
    dataset: FrameDataset

    def __call__(self, request: BatchRequest) -> TrainingBatch:
        settings, samples, rebuilt = self.dataset.config.train, [], 0
        for frame_id in request.frame_ids:
            random = np.random.default_rng([settings.seed, request.epoch, *frame_id.encode()])
            sample, was_rebuilt = self.dataset.sample(frame_id, random)
            samples.append(sample)
            rebuilt += was_rebuilt
        return TrainingBatch(list(map(collate, within_budget(samples, settings.voxel_budget))), rebuilt)


@dataclass
class EvaluationTiles:
    store: Frames
    sampler: Sampler
    _frame: Frame | None = None  # a frame's tiles come one after another

    def __call__(self, request: TileRequest) -> Tile:
        if self._frame is None or self._frame.id != request.frame_id:
            self._frame = self.store.frame(request.frame_id)
        return self.sampler.tile(self._frame, request.number, request.matrix)


def within_budget(samples: Sequence[Clouds], budget: int) -> list[list[Clouds]]:
    """First fit, the largest first. A sample over the budget goes alone."""
    groups: list[list[Clouds]] = []
    for sample in sorted(samples, key=lambda one: -one.cost):
        fitting = [group for group in groups if sum(one.cost for one in group) + sample.cost <= budget]
        if not fitting:
            groups.append([])
        (fitting[0] if fitting else groups[-1]).append(sample)
    return groups


def load[Asked, Loaded](
    make: Callable[[Asked], Loaded], requests: Iterable[Asked], workers: int, *, pinned: bool = False
) -> Iterator[Loaded]:
    """map(make, requests), in worker processes if there are any."""
    loader = DataLoader(
        _Attempts(make),
        sampler=requests,
        batch_size=None,
        collate_fn=partial(Parcel, pinned=pinned) if workers else _unchanged,
        num_workers=workers,
        pin_memory=pinned,
        worker_init_fn=_start_worker,
        multiprocessing_context="spawn" if workers else None,  # OpenMP does not survive a fork
        generator=torch.Generator(),  # leaves the model's random state alone
    )
    for outcome in loader:
        if isinstance(outcome, InputError):
            raise outcome
        yield outcome


@dataclass
class _Attempts(Dataset[Any]):
    make: Callable[[Any], Any]

    def __getitem__(self, request: Any) -> Any:
        """The user's fault is returned, since the loader would bury a raised one in a traceback."""
        try:
            return self.make(request)
        except InputError as error:
            return error


def _start_worker(worker: int) -> None:
    keep_freed_memory()
    # Slurm and Ctrl-C signal every process, and a dead worker would stop training before it has saved.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: signal.alarm(_GRACE_SECONDS))


def _unchanged(batch: Any) -> Any:
    return batch
