"""Build a stage's shards on a local Dask cluster. A task is a whole shard, so each has one writer."""

import logging
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from preprocess.cache.entry import NewEntry
from preprocess.cache.writer import write_shard
from preprocess.datasets.base import Dataset
from preprocess.errors import InputError
from preprocess.progress import progress
from preprocess.stages.catalogue import STAGES
from preprocess.stages.shards import Shard, StageSettings, describe
from preprocess.stages.store import FrameStore

_log = logging.getLogger(__name__)
_FRAMES_WORTH_PROCESSES = 256  # below this, starting them costs more than sharing the interpreter lock


def build_stage(
    stage: str,
    shards: Sequence[Shard],
    dataset: Dataset,
    settings: StageSettings,
    *,
    workers: int,
    force: bool,
) -> None:
    due = [shard for shard in shards if force or not shard.path(dataset.cache_root, stage).exists()]
    frames = sum(len(shard.frames) for shard in due)
    _log.info("%s: building %d of %d shards (%d frames)", stage, len(due), len(shards), frames)
    if not due:
        return
    from distributed import as_completed

    from preprocess.stages.cluster import local_cluster

    with (
        local_cluster(min(workers, len(due)), processes=frames >= _FRAMES_WORTH_PROCESSES) as client,
        progress(stage, frames, "frames") as bar,
    ):
        tasks = [
            client.submit(
                _attempt, stage, shard, dataset, settings, force, pure=False, priority=len(shard.frames)
            )
            for shard in due
        ]
        for _, outcome in as_completed(tasks, with_results=True):
            if isinstance(outcome, InputError):
                raise outcome
            bar.update(outcome)


def build_shard(
    stage: str, shard: Shard, dataset: Dataset, settings: StageSettings, force: bool = False
) -> None:
    provenance = {
        "stage": stage,
        "stage_version": STAGES[stage].version,
        "key": shard.keys[stage],
        "settings": describe(settings, stage),
        "sources": {source.name: shard.keys[source.name] for source in STAGES[stage].reads},
        "dataset": dataset.settings.name,
        "classes": dataset.class_map.names,
        "features": dataset.features,
        "written_by": f"feast-mamba {version('feast-mamba')}",
    }
    entries = _entries(stage, shard, dataset, settings)
    write_shard(
        shard.path(dataset.cache_root, stage), STAGES[stage].arrays, entries, provenance, replace=force
    )


def _entries(
    name: str, shard: Shard, dataset: Dataset, settings: StageSettings
) -> Iterator[tuple[str, NewEntry]]:
    stage, store = STAGES[name], FrameStore(dataset.cache_root, [shard])
    for raw in shard.frames:
        try:
            frame = store.frame(raw.id, None if stage.reads else dataset.read(raw))
            yield raw.id, stage.compute(frame, settings.get(name))
        except InputError as error:
            raise InputError(f"frame {raw.id}: {error}") from None


def _attempt(
    stage: str, shard: Shard, dataset: Dataset, settings: StageSettings, force: bool
) -> int | InputError:
    """The user's fault is returned, since Dask would bury a raised one in a traceback."""
    try:
        build_shard(stage, shard, dataset, settings, force)
    except InputError as error:
        return error
    return len(shard.frames)
