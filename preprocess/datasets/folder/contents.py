"""What each of a folder's clouds holds, remembered by digest so that it is decoded once."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from preprocess.cache.keys import key_of
from preprocess.datasets.base import RawFrame
from preprocess.datasets.folder.files import paths_of
from preprocess.datasets.folder.labels import read_ids
from preprocess.files import read_kept, write_text
from preprocess.formats.columns import INTENSITY
from preprocess.formats.point_file import LABEL
from preprocess.formats.points import read_points
from preprocess.progress import progress

READER_VERSION = 1  # raise it when the same files would be read differently


class Contents(NamedTuple):
    fields: list[str]
    ids: list[int]
    top_intensity: float  # 0 without any


def contents_of(frames: Iterable[RawFrame], root: Path, cache_root: Path) -> dict[Path, Contents]:
    """By the cloud's path."""
    record = cache_root / "inventory" / f"{key_of(str(root.absolute()), READER_VERSION)}-contents.json"
    kept = read_kept(record)
    files = {_key(frame): paths_of(frame, root) for frame in frames}
    if unread := [key for key in files if key not in kept]:
        try:
            with progress("looking into new clouds", len(unread), "clouds") as bar:
                for key in unread:
                    kept[key] = _look_into(files[key])
                    bar.update()
        finally:
            write_text(record, json.dumps(kept))
    return {paths["cloud"]: Contents(*kept[key]) for key, paths in files.items()}


def _key(frame: RawFrame) -> str:
    return key_of({key: one for key, one in frame.digests.items() if key.startswith(("cloud:", "labels:"))})


def _look_into(paths: Mapping[str, Path]) -> Contents:
    cloud = read_points(paths["cloud"])
    ids = np.unique(read_ids(cloud, paths.get("labels"))).tolist()
    intensity = cloud.fields.get(INTENSITY, np.zeros(0))
    top = float(intensity.max(initial=0, where=np.isfinite(intensity)))
    return Contents([name for name in cloud.fields if name != LABEL], ids, top)
