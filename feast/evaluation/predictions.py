"""A run's predictions.zarr: one frame's entry, made and read back."""

from pathlib import Path

import xxhash

from preprocess.arrays import Array
from preprocess.cache.entry import NewEntry
from preprocess.cache.keys import key_of
from preprocess.cache.reader import ShardReader
from preprocess.datasets.base import Dataset
from preprocess.errors import InputError
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST

FILE_NAME = "predictions.zarr"


def prediction_entry(frame: Frame, dataset: Dataset, ids: Array) -> NewEntry:
    return NewEntry({"labels": ids}, {"data": _fingerprint(frame, dataset)})


def read_prediction(run: Path, frame: Frame, dataset: Dataset) -> Array:
    """Classes in the cache's point order. In classification, one class."""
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
    entry = shard.entry(frame.id)
    if "data" not in entry.facts:
        raise InputError(
            f"{path} does not record which data it labelled. Run `snakemake --cores all --forcerun evaluate`."
        )
    if entry.facts["data"] != _fingerprint(frame, dataset):
        raise InputError(
            f"{run} was made from other data: its frame {frame.id} has other points or classes. "
            f"Use that run's own settings, in {run / 'config.yaml'}, and its raw files."
        )
    classes = dataset.class_map.to_classes(entry.read("labels"), path)
    return classes if dataset.task == "classification" else classes[frame.load(INGEST).file_rows]


def _fingerprint(frame: Frame, dataset: Dataset) -> str:
    """Of content and not of cache keys, so that a run with other shards or without images still matches."""
    cloud = frame.load(INGEST)
    digests = [xxhash.xxh3_64_hexdigest(array.tobytes()) for array in (cloud.xyz, cloud.file_rows)]
    return key_of(digests, list(dataset.class_map.ids.items()))
