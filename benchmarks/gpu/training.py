"""Training: `base` on its shipped recipe, and a step of PCM-Tiny against the same on mamba-ssm."""

import gc
import os
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu.bench import Bench
from benchmarks.gpu.plans import ALL_INPUTS, PCM, plan_of
from feast.data.loader import TrainingBatch
from feast.ops.backend import Backend
from feast.training.trainer import Trainer

_EPOCH_SCANS = 19_130
_BATCHES_AHEAD = 2  # for each of a DataLoader's workers


def trained_weights(bench: Bench) -> Path:
    return bench.work / "trained.pt"


def _trainer(bench: Bench, preset: str, **overrides: Any) -> Trainer:
    plan = plan_of(bench, preset, **overrides)
    return Trainer(plan, plan.run_folder, bench.threads)


def measure_feast(bench: Bench) -> None:
    _measure_recipe(bench)
    with bench.row("base, all inputs, a step on one scan") as row:
        _time_step(bench, ALL_INPUTS, bench.ours, row)
        row["target_gb"] = 8


def _measure_recipe(bench: Bench) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: bench.threads])  # the workers inherit it
    trainer = _trainer(bench, ALL_INPUTS)
    batches, settings = trainer.batches(), trainer.config.train
    workers = max(1, trainer.runtime.loader_workers)
    with bench.row("base, all inputs, loader included") as row:
        trainer.take_step(batches)
        # What the loader read ahead while the kernels compiled would flatter it.
        list(islice(batches, _BATCHES_AHEAD * workers))
        _scans_per_second(bench, trainer, batches, workers)
        with bench.peak_memory(row):
            rate = _scans_per_second(bench, trainer, batches, 4 * workers)
        row |= {"scans_per_s": rate, "target": 50, "hours": settings.epochs * _EPOCH_SCANS / rate / 3600}
        row["voxel_budget"] = settings.voxel_budget
        torch.save(trainer.model.state_dict(), trained_weights(bench))
    with bench.row("base, all inputs, batches in memory") as row:
        loaded = cycle(list(islice(batches, settings.accumulate)))
        row["scans_per_s"] = _scans_per_second(bench, trainer, loaded, workers)


def _scans_per_second(bench: Bench, trainer: Trainer, batches: Iterator[TrainingBatch], steps: int) -> float:
    """A mean by the wall clock, since a median would hide the loader's stalls."""
    scans = 0

    def counted(loaded: TrainingBatch) -> TrainingBatch:
        nonlocal scans
        scans += sum(len(batch.frame_ids) for batch in loaded.microbatches)
        return loaded

    bench.wait()
    start = time.perf_counter()
    for _ in range(steps):
        trainer.take_step(map(counted, batches))
    bench.wait()
    return scans / (time.perf_counter() - start)


def measure_pcm(bench: Bench) -> None:
    with bench.row("PCM-Tiny, a step on one scan") as row:
        _time_step(bench, PCM, bench.ours, row)
        _time_step(bench, PCM, bench.peer(), row, "mamba_ssm_")
        row |= {"speedup": row["mamba_ssm_ms"] / row["ms"], "target": 2}


def _time_step(bench: Bench, preset: str, backend: Backend, row: dict[str, Any], prefix: str = "") -> None:
    gc.collect()  # an earlier trainer must not count towards the peak
    one_scan = {"batch_size": 1, "accumulate": 1, "loader_workers": 0}
    trainer = _trainer(bench, preset, ops={"backend": backend}, train=one_scan)
    loaded = cycle([next(trainer.batches())])
    with bench.peak_memory(row, f"{prefix}peak_gb"):
        row[f"{prefix}ms"] = bench.milliseconds(lambda: trainer.take_step(loaded), 10)
    bench.save_profile(f"step-{preset}-{backend}", lambda: trainer.take_step(loaded))
