"""A run's predictions.zarr: one frame's entry, made and read back."""

from pathlib import Path

import numpy as np
import xxhash

from preprocess.arrays import Array, Float32
from preprocess.cache.entry import ArraySpec, NewEntry
from preprocess.cache.keys import key_of
from preprocess.cache.reader import ShardReader, StoredEntry
from preprocess.datasets.base import Dataset
from preprocess.errors import InputError
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST

FILE_NAME = "predictions.zarr"
ARRAYS = {
    "labels": ArraySpec(("point",), "predicted label in the dataset's own ids, in the file's point order"),
    "confidence": ArraySpec(("point",), "that label's probability; 0 for masked points", "zstd"),
}


def prediction_entry(
    frame: Frame, dataset: Dataset, ids: Array, confidence: Float32 | None = None
) -> NewEntry:
    """`ids` are in the file's point order, and `confidence` is in the cache's."""
    digests = _digests(frame)
    arrays, facts = {"labels": ids}, {"data": _fingerprint(digests, dataset)}
    if confidence is not None:
        stored = confidence.astype(np.float16)  # three digits, in half the space
        whole = dataset.task == "classification"
        arrays["confidence"] = stored if whole else frame.load(INGEST).in_file_order(stored, 0)
        facts["points"] = key_of(digests)
    return NewEntry(arrays, facts)


def read_prediction(run: Path, frame: Frame, dataset: Dataset) -> Array:
    """Classes in the cache's point order. In classification, one class."""
    path, entry = run / FILE_NAME, _entry(run, frame)
    if "data" not in entry.facts:
        raise InputError(
            f"{path} does not record which data it labelled. Run `snakemake --cores all --forcerun evaluate`."
        )
    if entry.facts["data"] != _fingerprint(_digests(frame), dataset):
        raise _other_data(run, frame)
    return _in_cache_order(dataset.class_map.to_classes(entry.read("labels"), path), frame)


def read_confidence(run: Path, frame: Frame) -> Float32 | None:
    """The probability of each class that `read_prediction` gives. None for a run stored without it."""
    entry = _entry(run, frame)
    if "points" not in entry.facts:
        return None
    if entry.facts["points"] != key_of(_digests(frame)):
        raise _other_data(run, frame)
    return _in_cache_order(entry.read("confidence"), frame).astype(np.float32)


def _entry(run: Path, frame: Frame) -> StoredEntry:
    path = run / FILE_NAME
    if not run.is_dir():
        raise InputError(f"there is no run at {run}. Give a run's folder, such as results/latest.")
    if not path.exists():
        raise InputError(f"{run} holds no {FILE_NAME}. Run `snakemake --cores all evaluate`.")
    shard = ShardReader(path)
    frames = shard.attributes["frames"]
    if frame.id not in frames:
        raise InputError(
            f"{run} has no prediction for {frame.id}: it labelled only its held-out frames, "
            f"{frames[0]} to {frames[-1]}."
        )
    return shard.entry(frame.id)


def _in_cache_order(values: Array, frame: Frame) -> Array:
    return values if len(values) == 1 else values[frame.load(INGEST).file_rows]


def _other_data(run: Path, frame: Frame) -> InputError:
    return InputError(
        f"{run} was made from other data: its frame {frame.id} has other points or classes. "
        f"Use that run's own settings, in {run / 'config.yaml'}, and its raw files."
    )


def _digests(frame: Frame) -> list[str]:
    """Of content and not of cache keys, so that a run with other shards or without images still matches."""
    cloud = frame.load(INGEST)
    return [xxhash.xxh3_64_hexdigest(array.tobytes()) for array in (cloud.xyz, cloud.file_rows)]


def _fingerprint(digests: list[str], dataset: Dataset) -> str:
    return key_of(digests, list(dataset.class_map.ids.items()))
