"""Build a stage's shards on a local Dask cluster. A task is a whole shard, so each has one writer."""

import logging
import mmap
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from preprocess.cache.entry import NewEntry
from preprocess.cache.writer import write_shard
from preprocess.datasets.base import Dataset
from preprocess.errors import BadShardError, InputError
from preprocess.files import bytes_in
from preprocess.progress import progress
from preprocess.stages.catalogue import ConfiguredStage
from preprocess.stages.shards import Shard
from preprocess.stages.store import FrameStore

_log = logging.getLogger(__name__)
_FRAMES_WORTH_PROCESSES = 256  # below this, starting them costs more than sharing the interpreter lock
_TRIAL_FRAMES = 3
_failed = mmap.mmap(-1, 1)  # a flag that threads and forked workers share

Entries = Iterator[tuple[str, NewEntry]]


@dataclass(frozen=True)
class ShardTask:
    shard: Shard
    view: int
    dataset: Dataset
    configured: ConfiguredStage

    @property
    def stage(self) -> str:
        return self.configured.stage.name

    @property
    def path(self) -> Path:
        return self.shard.path(self.dataset.cache_root, self.stage, self.view)

    def run(self, *, replace: bool = False) -> None:
        self.write(self.entries(), replace=replace)

    def write(self, entries: Entries, *, replace: bool) -> None:
        write_shard(self.path, self.configured.stage.arrays, entries, self.provenance(), replace=replace)

    def provenance(self) -> dict[str, Any]:
        stage = self.configured.stage
        return {
            "stage": stage.name,
            "stage_version": stage.version,
            "key": self.shard.key(stage.name, self.view),
            "view": self.view,
            "settings": self.configured.described(),
            "sources": {source.name: self.shard.key(source.name, self.view) for source in stage.reads},
            "dataset": self.dataset.settings.name,
            "classes": self.dataset.class_map.names,
            "features": self.dataset.features,
            "written_by": f"feast-mamba {version('feast-mamba')}",
        }

    def entries(self) -> Entries:
        stage, store = self.configured.stage, FrameStore(self.dataset.cache_root, [self.shard])
        for raw in self.shard.frames:
            try:
                frame = store.frame(raw.id, None if stage.reads else self.dataset.read(raw), self.view)
                yield raw.id, self.configured.compute(frame)
            except BadShardError:
                raise
            except InputError as error:
                raise InputError(f"frame {raw.id}: {error}") from None


def build_stage(tasks: Sequence[ShardTask], *, workers: int, force: bool) -> None:
    stage, due = tasks[0].stage, [task for task in tasks if force or not task.path.exists()]
    frames = sum(len(task.shard.frames) for task in due)
    _log.info("%s: building %d of %d shards (%d frames)", stage, len(due), len(tasks), frames)
    if not due:
        return
    from distributed import as_completed

    from preprocess.stages.cluster import local_cluster

    large, faults = frames >= _FRAMES_WORTH_PROCESSES, []
    due.sort(key=lambda task: -len(task.shard.frames))
    due[0].path.parent.mkdir(parents=True, exist_ok=True)
    room = _Room(frames, shutil.disk_usage(due[0].path.parent).free) if large else None
    _failed[0] = False
    with (
        local_cluster(min(workers, len(due)), processes=large) as client,
        progress(stage, frames, "frames") as bar,
    ):
        # As a partial, since Dask would walk through every frame of an argument.
        futures = [
            client.submit(
                partial(_attempt, task, force, None if place else room), pure=False, priority=-place
            )
            for place, task in enumerate(due)
        ]
        for future, outcome in as_completed(futures, with_results=True):
            future.release()  # or Dask would build it again if its worker died later
            if isinstance(outcome, int):
                bar.update(outcome)
            elif isinstance(outcome, InputError | OSError):
                faults.append(outcome)
            else:
                raise RuntimeError(f"{stage} lost all its Dask workers") from outcome
    if faults:
        raise faults[0]


@dataclass(frozen=True)
class _Room:
    frames: int  # in the whole job
    free: int  # bytes, before it began

    def checked(self, task: ShardTask, entries: Entries) -> Entries:
        """The same entries, if the size of the first few says that all the job's will fit."""
        first = list(islice(entries, _TRIAL_FRAMES))
        with TemporaryDirectory() as folder:
            write_shard(trial := Path(folder) / "trial.zarr", task.configured.stage.arrays, first, {})
            needed = bytes_in(trial) * self.frames / len(first)
        if needed > self.free:
            raise InputError(
                f"{task.stage} needs about {needed / 1e9:.1f} GB in {task.path.parent}, and "
                f"{self.free / 1e9:.1f} GB are free. Make room (see `feast-mamba gc`), or move cache.root."
            )
        while first:
            yield first.pop(0)
        yield from entries


class _AbandonedError(Exception):
    pass


def _attempt(task: ShardTask, force: bool, room: _Room | None) -> int | InputError | OSError:
    """The frames written. The user's fault is returned, since Dask would bury a raised one in a traceback."""
    entries = _until_one_fails(task.entries())
    try:
        if force or not task.path.exists():
            task.write(room.checked(task, entries) if room else entries, replace=force)
    except _AbandonedError:
        return 0
    except (InputError, OSError) as error:
        _failed[0] = True
        return error
    return len(task.shard.frames)


def _until_one_fails(entries: Entries) -> Entries:
    """A task that gives up by itself removes its draft; one that is killed cannot."""
    while not _failed[0]:
        if (entry := next(entries, None)) is None:
            return
        yield entry
    raise _AbandonedError
