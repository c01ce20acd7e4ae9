"""Score a run on every raw point, or every object, of the held-out split."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from feast.data.cache import Cache
from feast.evaluation.breakdown import ByCamera, ByDistance, WorstFrames
from feast.evaluation.predictions import ARRAYS, FILE_NAME, prediction_entry
from feast.evaluation.predictor import AS_IT_IS, Labelled, Matrices, Predictor, augmentation_matrices
from feast.evaluation.scorer import Scorer
from feast.models.weights import load_model
from feast.runtime.runtime import start_runtime
from preprocess.arrays import Array
from preprocess.cache.entry import NewEntry
from preprocess.cache.writer import write_shard
from preprocess.capture import IGNORED
from preprocess.datasets.base import Dataset
from preprocess.stages.ingest import INGEST

FORMAT_VERSION = 1  # of metrics.json
_log = logging.getLogger(__name__)


def run_predictor(cache: Cache, run: Path, threads: int) -> Predictor:
    runtime = start_runtime(cache.config, threads)
    return Predictor(
        load_model(run / "model.safetensors", trust_code=cache.config.own_code).to(runtime.device),
        cache.config,
        cache.store,
        runtime,
        cache.fingerprint,
    )


def own_ids(labelled: Labelled, dataset: Dataset) -> Array:
    """The predictions as the dataset would write them."""
    if dataset.task == "classification":
        return dataset.class_map.to_ids(labelled.predicted)
    return dataset.class_map.to_ids(labelled.frame.load(INGEST).in_file_order(labelled.predicted, IGNORED))


def score(predictor: Predictor, frame_ids: Sequence[str], *, matrices: Matrices = AS_IT_IS) -> Scorer:
    scorer = Scorer(predictor.dataset)
    for one in predictor.label(frame_ids, matrices=matrices):
        scorer.add(one.truth, one.predicted, one.frame.load(INGEST).category)
    return scorer


def evaluate_augmented(cache: Cache, run: Path, threads: int) -> dict[str, Any]:
    matrices = augmentation_matrices(cache.config.augment)
    scores = score(run_predictor(cache, run, threads), cache.splits["val"], matrices=matrices).scores()
    return scores | {"passes": len(matrices), "format_version": FORMAT_VERSION}


def evaluate(cache: Cache, run: Path, threads: int) -> dict[str, Any]:
    """Write the run's predictions.zarr, and return its metrics."""
    predictor, dataset = run_predictor(cache, run, threads), cache.dataset
    overall, worst = Scorer(dataset), WorstFrames(dataset)
    by_distance, by_camera = ByDistance(dataset), ByCamera(dataset)
    counts: Counter[str] = Counter()

    def scored_predictions() -> Iterator[tuple[str, NewEntry]]:
        for one in predictor.label(cache.splits["val"], also_without_camera=cache.config.inputs.camera):
            cloud = one.frame.load(INGEST)
            counts.update(frames=1, points=cloud.usable, masked=cloud.masked)
            overall.add(one.truth, one.predicted, cloud.category)
            worst.add(one.frame.id, one.truth, one.predicted, cloud.category)
            if dataset.task == "scenes":
                by_distance.add(cloud.xyz, one.truth, one.predicted, has_sensor=cloud.kind == "scan")
            if cache.config.inputs.camera:
                by_camera.add(one)
            yield (
                one.frame.id,
                prediction_entry(one.frame, dataset, own_ids(one, dataset), one.verdict.confidence),
            )

    started, provenance = time.perf_counter(), {"run": run.name}
    write_shard(run / FILE_NAME, ARRAYS, scored_predictions(), provenance, replace=True)
    seconds = time.perf_counter() - started
    _log.info(
        "%s: %s",
        run,
        ", ".join(f"{name} {value:.4f}" for name, value in overall.summary().items()),
    )
    metrics = overall.scores() | {
        "parameters": sum(parameter.numel() for parameter in predictor.model.parameters()),
        "frames": counts["frames"],
        "points_masked": counts["masked"],
        "confusion": overall.confusion.counts.tolist(),
        "data": {
            "task": dataset.task,
            "simulated": dataset.simulated,
            "benchmark": bool(dataset.published or dataset.folds),
            "official_splits": cache.official,
            "missing": cache.missing,
            "frames_also_trained_on": len(cache.leaked),
            "scores_empty_classes": dataset.scores_empty_classes,
        },
        "published": [asdict(published) for published in dataset.published] if cache.official else [],
        "worst_frames": worst.described(predictor.store),
        "speed": {
            "seconds": seconds,
            "points": counts["points"],
            "device": predictor.runtime.device.type,
            "threads": threads,
        },
        "version": version("feast-mamba"),
        "format_version": FORMAT_VERSION,
    }
    if dataset.task == "scenes":
        metrics["by_distance"] = by_distance.scores()
    if cache.config.inputs.camera:
        metrics |= by_camera.scores()
    if "test" in cache.splits:
        metrics["test"] = score(predictor, cache.splits["test"]).scores() | {
            "frames": len(cache.splits["test"])
        }
    return metrics
