"""Coordinates as the user knows them. The cache holds float32 metres with z up, which may be others."""

from dataclasses import dataclass

from feast.view.subject import Subject
from preprocess.arrays import Array
from preprocess.datasets.folder.dataset import OwnFolder
from preprocess.datasets.folder.files import paths_of
from preprocess.errors import InputError
from preprocess.stages.shards import Shard

_CACHED_DECIMALS = 4  # beyond these, adding the origin back shows only float32's rounding


@dataclass(frozen=True)
class Coordinates:
    xyz: Array  # [N, 3] float32 or float64, for the subject's rows
    meaning: str


def file_coordinates(subject: Subject, shard: Shard) -> Coordinates:
    """A user's file is read again, since it may be in feet or degrees, or have another axis up."""
    dataset = subject.dataset
    if not isinstance(dataset, OwnFolder):
        return _cached(subject, "with z up")
    (raw,) = (frame for frame in shard.frames if frame.id == subject.frame.id)
    path = paths_of(raw, dataset.root)["cloud"]
    try:
        xyz = dataset.stored_xyz(raw)
    except (InputError, OSError):
        return _cached(subject, f"with z up, from the cache, since {path.name} is missing or has changed")
    return Coordinates(xyz[subject.cloud.file_rows[subject.rows]], f"As in {path.name}")


def _cached(subject: Subject, remark: str) -> Coordinates:
    origin = subject.cloud.origin
    xyz = (subject.xyz + origin).round(_CACHED_DECIMALS) if origin.any() else subject.xyz
    return Coordinates(xyz, f"{'Coordinates' if subject.cloud.kind == 'object' else 'In metres'} {remark}")
