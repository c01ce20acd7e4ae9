"""Build a stage's shards on a local Dask cluster. A task is a whole shard, so each has one writer."""

import logging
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
from preprocess.stages.catalogue import STAGES
from preprocess.stages.shards import Shard, StageSettings, describe
from preprocess.stages.store import FrameStore

_log = logging.getLogger(__name__)
_FRAMES_WORTH_PROCESSES = 256  # below this, starting them costs more than sharing the interpreter lock
_TRIAL_FRAMES = 3


@dataclass(frozen=True)
class ShardTask:
    stage: str
    shard: Shard
    view: int
    dataset: Dataset
    settings: StageSettings

    @property
    def path(self) -> Path:
        return self.shard.path(self.dataset.cache_root, self.stage, self.view)

    def run(self, *, replace: bool = False) -> None:
        write_shard(self.path, STAGES[self.stage].arrays, self.entries(), self.provenance(), replace=replace)

    def provenance(self) -> dict[str, Any]:
        stage = STAGES[self.stage]
        return {
            "stage": stage.name,
            "stage_version": stage.version,
            "key": self.shard.key(stage.name, self.view),
            "view": self.view,
            "settings": describe(self.settings, stage.name),
            "sources": {source.name: self.shard.key(source.name, self.view) for source in stage.reads},
            "dataset": self.dataset.settings.name,
            "classes": self.dataset.class_map.names,
            "features": self.dataset.features,
            "written_by": f"feast-mamba {version('feast-mamba')}",
        }

    def entries(self) -> Iterator[tuple[str, NewEntry]]:
        stage, store = STAGES[self.stage], FrameStore(self.dataset.cache_root, [self.shard])
        for raw in self.shard.frames:
            try:
                frame = store.frame(raw.id, None if stage.reads else self.dataset.read(raw), self.view)
                yield raw.id, stage.compute(frame, self.settings.get(stage.name))
            except BadShardError:
                raise
            except InputError as error:
                raise InputError(f"frame {raw.id}: {error}") from None


def shard_tasks(
    stage: str, shards: Sequence[Shard], dataset: Dataset, settings: StageSettings
) -> list[ShardTask]:
    return [
        ShardTask(stage, shard, view, dataset, settings) for shard in shards for view in shard.views_of(stage)
    ]


def build_stage(tasks: Sequence[ShardTask], *, workers: int, force: bool) -> None:
    stage, due = tasks[0].stage, [task for task in tasks if force or not task.path.exists()]
    frames = sum(len(task.shard.frames) for task in due)
    _log.info("%s: building %d of %d shards (%d frames)", stage, len(due), len(tasks), frames)
    if not due:
        return
    if frames >= _FRAMES_WORTH_PROCESSES:
        _check_free_space(due[0], frames)
    from distributed import as_completed

    from preprocess.stages.cluster import local_cluster

    with (
        local_cluster(min(workers, len(due)), processes=frames >= _FRAMES_WORTH_PROCESSES) as client,
        progress(stage, frames, "frames") as bar,
    ):
        # As a partial, since Dask would walk through every frame of an argument.
        futures = [
            client.submit(partial(_attempt, task, force), pure=False, priority=len(task.shard.frames))
            for task in due
        ]
        for _, outcome in as_completed(futures, with_results=True):
            if isinstance(outcome, Exception):
                raise outcome
            bar.update(outcome)


def _check_free_space(task: ShardTask, frames: int) -> None:
    """Going by the size of a few of the frames."""
    with TemporaryDirectory() as folder:
        trial, entries = Path(folder) / "trial.zarr", list(islice(task.entries(), _TRIAL_FRAMES))
        write_shard(trial, STAGES[task.stage].arrays, entries, {})
        needed = bytes_in(trial) * frames / len(entries)
    task.path.parent.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(task.path.parent).free):
        raise InputError(
            f"{task.stage} needs about {needed / 1e9:.1f} GB in {task.path.parent}, and {free / 1e9:.1f} GB "
            "are free. Make room (see `feast-mamba gc`), or move cache.root."
        )


def _attempt(task: ShardTask, force: bool) -> int | InputError | OSError:
    """The user's fault is returned, since Dask would bury a raised one in a traceback."""
    try:
        task.run(replace=force)
    except (InputError, OSError) as error:
        return error
    return len(task.shard.frames)
