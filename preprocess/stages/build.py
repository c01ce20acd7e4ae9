"""Build a stage's shards on Dask. A task is a whole shard, so each has one writer."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from preprocess.cache.entry import NewEntry
from preprocess.datasets.base import Dataset
from preprocess.errors import BadShardError, InputError
from preprocess.files import bytes_in, draft_name
from preprocess.progress import progress
from preprocess.stages.catalogue import ConfiguredStage
from preprocess.stages.shards import Shard
from preprocess.stages.store import FrameStore

_log = logging.getLogger(__name__)
_FRAMES_WORTH_PROCESSES = 1024  # below this, starting them costs more than sharing the interpreter lock
_FRAMES_WORTH_A_TRIAL = 256
_TRIAL_FRAMES = 3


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

    def run(self, *, replace: bool = False, ticket: Path | None = None) -> None:
        from preprocess.cache.writer import write_shard  # planning has no need of zarr

        arrays = self.configured.stage.arrays
        write_shard(self.path, arrays, self.entries(ticket), self.provenance(), replace=replace)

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

    def entries(self, ticket: Path | None = None) -> Iterator[tuple[str, NewEntry]]:
        stage, root = self.configured.stage, self.dataset.cache_root
        store = FrameStore(root, [self.shard])
        for raw in self.shard.frames:
            # A task that gives up by itself removes its draft; one that is killed cannot.
            if ticket and not ticket.exists():
                raise InputError(f"{self.path} was given up, because {ticket} is gone. Run it again.")
            try:
                frame = store.frame(raw.id, None if stage.reads else self.dataset.read(raw), self.view)
                yield raw.id, self.configured.compute(frame)
            except BadShardError:
                raise
            except InputError as error:
                raise InputError(f"frame {raw.id}: {error}") from None


def build_stage(
    tasks: Sequence[ShardTask], *, workers: int, force: bool, scheduler: str | None = None
) -> None:
    stage, due = tasks[0].stage, [task for task in tasks if force or not task.path.exists()]
    frames = sum(len(task.shard.frames) for task in due)
    _log.info("%s: building %d of %d shards (%d frames)", stage, len(due), len(tasks), frames)
    if not due:
        return
    from preprocess.stages.cluster import run_locally, run_on_scheduler

    due.sort(key=lambda task: -len(task.shard.frames))
    due[0].path.parent.mkdir(parents=True, exist_ok=True)
    if frames >= _FRAMES_WORTH_A_TRIAL:
        _check_room(due[0], frames)
    # A task goes on while its ticket exists. Named as a draft, a ticket is cleared away with the shard's own.
    tickets = [draft_name(task.path) for task in due]
    calls = [partial(_attempt, task, force, ticket) for task, ticket in zip(due, tickets, strict=True)]
    workers, faults = min(workers, len(due)), []
    if scheduler:
        outcomes = run_on_scheduler(calls, scheduler)
    else:
        outcomes = run_locally(calls, workers, processes=workers > 1 and frames >= _FRAMES_WORTH_PROCESSES)
    with closing(outcomes), ExitStack() as issued, progress(stage, frames, "frames") as bar:
        for ticket in tickets:
            ticket.touch()
            issued.callback(ticket.unlink, missing_ok=True)
        for outcome in outcomes:
            if isinstance(outcome, int):
                bar.update(outcome)
            else:
                faults.append(outcome)
                issued.close()
    if faults:
        raise faults[0]


def _check_room(task: ShardTask, frames: int) -> None:
    """The size of the first few frames says whether all will fit."""
    from preprocess.cache.writer import write_shard

    first = list(islice(task.entries(), _TRIAL_FRAMES))
    with TemporaryDirectory() as folder:
        write_shard(trial := Path(folder) / "trial.zarr", task.configured.stage.arrays, first, {})
        needed = bytes_in(trial) * frames / len(first)
    if needed > (free := shutil.disk_usage(task.path.parent).free):
        raise InputError(
            f"{task.stage} needs about {needed / 1e9:.1f} GB in {task.path.parent}, and "
            f"{free / 1e9:.1f} GB are free. Make room (see `feast-mamba gc`), or move cache.root."
        )


def _attempt(task: ShardTask, force: bool, ticket: Path) -> int | InputError | OSError:
    """The frames written. The user's fault is returned, since Dask would bury a raised one in a traceback."""
    try:
        if force or not task.path.exists():
            task.run(replace=force, ticket=ticket)
    except (InputError, OSError) as error:
        if force or not task.path.exists():  # or else another workflow has built it meanwhile
            return error
    return len(task.shard.frames)
