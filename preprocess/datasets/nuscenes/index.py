"""What nuScenes' 2 GB of tables say about key frames, kept in the cache so that they are parsed once.

A version's index lists its files, under the tables' digests. Each scene's cameras are in a small file named
by its own digest, which a frame carries: that is all that reading the frame needs.
"""

import json
import logging
from pathlib import Path
from typing import NamedTuple

from preprocess.cache.inventory import Inventory
from preprocess.cache.keys import content_digest, key_of
from preprocess.datasets.nuscenes.tables import TABLES, UNPACK_TABLES, KeyFrame, join_tables
from preprocess.errors import InputError
from preprocess.files import read_kept, write_text

_log = logging.getLogger(__name__)
_FORMAT = 1  # raise it when the index's content changes


class IndexedScene(NamedTuple):
    version: str
    digest: str  # of its calibration
    samples: int  # in the whole download
    places: dict[str, int]  # by sample token, as in KeyFrame
    files: dict[str, dict[str, str]]


def load_index(inventory: Inventory, version: str, cache_root: Path) -> dict[str, IndexedScene]:
    """A version's scenes by name; none if that version was not downloaded."""
    present, folder = inventory.sizes(version), inventory.root / version
    if not present:
        return {}
    files = [(version, f"{table}.json") for table in TABLES]
    for _, name in files:
        if name not in present:
            raise InputError(f"{folder / name} is missing. {UNPACK_TABLES}")
    digests = dict(zip(TABLES, inventory.digests(files).values(), strict=True))
    path = _path(cache_root, f"{version}-{key_of(_FORMAT, digests)}")
    index = {name: IndexedScene(*fields) for name, fields in read_kept(path).items()}
    if index and all(_path(cache_root, scene.digest).exists() for scene in index.values()):
        return index
    _log.info("Indexing the tables in %s. This is done once.", folder)
    index = {}
    for name, scene in join_tables(folder, digests).items():
        text = json.dumps(scene.frames)
        digest = content_digest(text.encode())
        write_text(_path(cache_root, digest), text)
        places = {token: frame.place for token, frame in scene.frames.items()}
        paths = {token: frame.files for token, frame in scene.frames.items()}
        index[name] = IndexedScene(version, digest, scene.samples, places, paths)
    write_text(path, json.dumps(index))
    return index


def load_key_frame(cache_root: Path, digest: str, token: str) -> KeyFrame:
    path = _path(cache_root, digest)
    content = path.read_bytes() if path.exists() else b""
    if content_digest(content) != digest:
        raise InputError(f"{path} is missing or damaged. Remove {path.parent} and run snakemake again.")
    return KeyFrame(*json.loads(content)[token])


def _path(cache_root: Path, name: str) -> Path:
    return cache_root / "inventory" / "nuscenes" / f"{name}.json"
