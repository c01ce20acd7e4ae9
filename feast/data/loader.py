"""Batches from the cache. A sample's randomness comes from the seed, the epoch and the frame's ID alone."""

import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from feast.config.schema import Config
from feast.data.batch import Batch, Pinnable
from feast.data.pasting import Bank, cut_objects, scans_to_cut
from feast.data.samplers import AnyBatch, Pass, make_sampler
from feast.signals import STOP_SIGNALS
from preprocess.arrays import Array
from preprocess.errors import InputError
from preprocess.stages.base import Frame
from preprocess.stages.store import Frames, FrameStore

_GRACE_SECONDS = 25

Asked = TypeVar("Asked")
Loaded = TypeVar("Loaded")


class Request(NamedTuple):
    frame_ids: Sequence[str]
    epoch: int


@dataclass(frozen=True)
class Drawn(Pinnable):
    passes: list[AnyBatch]
    rebuilt: int  # samples that could not use cached indices


class PassRequest(NamedTuple):
    frame_id: str
    number: int
    matrix: Array | None


class TrainingBatches:
    def __init__(self, store: FrameStore, config: Config, frame_ids: Sequence[str]) -> None:
        self.store, self.config, self.frame_ids, self.sampler = store, config, frame_ids, make_sampler(config)

    def __call__(self, request: Request) -> Drawn:
        samples, rebuilt = zip(
            *(self._draw(frame_id, request.epoch) for frame_id in request.frame_ids), strict=True
        )
        groups = within_budget(samples, self.config.train.voxel_budget)
        return Drawn([self.sampler.pack(group) for group in groups], sum(rebuilt))

    def _draw(self, frame_id: str, epoch: int) -> tuple[AnyBatch, bool]:
        random = np.random.default_rng([self.config.train.seed, epoch, *frame_id.encode()])

        def partner() -> Frame:
            return self.store.frame(self.frame_ids[int(random.integers(len(self.frame_ids)))])

        frame = self.store.frame(frame_id, view=int(random.integers(self.config.views)))
        return self.sampler.draw(frame, partner, random, self._objects)

    @cached_property
    def _objects(self) -> Bank:
        settings = self.config.augment
        frames = map(
            self.store.frame, scans_to_cut(self.frame_ids) if settings.enabled and settings.paste else ()
        )
        return cut_objects(map(self.sampler.whole, frames), settings)


class EvaluationPasses:
    def __init__(self, store: Frames, config: Config) -> None:
        self.store, self.sampler = store, make_sampler(config)
        self._frame: Frame | None = None  # a frame's passes come one after another

    def __call__(self, request: PassRequest) -> Pass:
        if self._frame is None or self._frame.id != request.frame_id:
            self._frame = self.store.frame(request.frame_id)
        return self.sampler.make_pass(self._frame, request.number, request.matrix)


def within_budget(samples: Sequence[AnyBatch], budget: int) -> list[list[AnyBatch]]:
    """First fit, the largest first. A sample over the budget goes alone."""

    def size(sample: AnyBatch) -> int:
        return len(sample.levels[0].adjacent if isinstance(sample, Batch) else sample.xyz)

    groups: list[list[AnyBatch]] = []
    for sample in sorted(samples, key=size, reverse=True):
        if not (fitting := [group for group in groups if sum(map(size, group)) + size(sample) <= budget]):
            groups.append([])
        (fitting[0] if fitting else groups[-1]).append(sample)
    return groups


def load(
    make: Callable[[Asked], Loaded], requests: Iterable[Asked], workers: int, *, pinned: bool = False
) -> Iterator[Loaded]:
    """map(make, requests), in worker processes if there are any."""
    loader = DataLoader(
        _Attempts(make),
        sampler=requests,
        batch_size=None,
        collate_fn=_unchanged,
        num_workers=workers,
        pin_memory=pinned,
        worker_init_fn=_outlast_termination,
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


def _outlast_termination(worker: int) -> None:
    """Slurm and Ctrl-C signal every process, and a dead worker would stop training before it has saved."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: signal.alarm(_GRACE_SECONDS))


def _unchanged(batch: Any) -> Any:
    return batch
