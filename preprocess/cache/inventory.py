"""The kept list of raw files. A file is read again only when its size, times or inode change."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import xxhash

from preprocess.cache.keys import content_digest, key_of
from preprocess.errors import InputError
from preprocess.files import read_kept, write_text
from preprocess.progress import progress

_log = logging.getLogger(__name__)
_READERS = 8  # threads; they wait on the disk, not on a core
_STREAM_BYTES = 2**20
_SAMPLES, _SAMPLE_BYTES = 32, 2**14
_LABEL = "\0"  # parts a folder from the label of a choice of its files; no path can hold it


@contextmanager
def open_raw(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Mount the data or restore it.") from None


def file_digest(path: Path) -> str:
    """`content_digest` of a file of any size."""
    digest = xxhash.xxh3_64()
    with open_raw(path) as file:
        while block := file.read(_STREAM_BYTES):
            digest.update(block)
    return digest.hexdigest()


def sampled_digest(path: Path) -> str:
    """Of a huge file's size and of blocks spread from end to end. An edit between them is missed."""
    with open_raw(path) as file:
        size = file.seek(0, os.SEEK_END)
        digest = xxhash.xxh3_64(str(size).encode())
        for sample in range(_SAMPLES):
            file.seek(max(size - _SAMPLE_BYTES, 0) * sample // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


class Inventory:
    """Lists folders under `root`, from the disk or, when the data is unmounted, from the last listing."""

    def __init__(self, root: Path, cache_root: Path, *, rescan: bool) -> None:
        self.root = root
        self._path = cache_root / "inventory" / f"{key_of(str(root.absolute()))}.json"
        kept = read_kept(self._path)
        # folder -> file name -> "size:mtime:ctime:inode", then "=digest" once the file has been read
        self._folders: dict[str, dict[str, str]] = kept.get("folders", {})
        self._layout: dict[str, str] = kept.get("layout", {})
        self._changed = False
        mounted = root.is_dir() and any(entry.exists() for entry in root.iterdir())
        self.live = not self._folders or (mounted and rescan)
        self._can_scan = mounted
        if self._folders and not mounted:
            _log.warning("%s is absent or empty: going by the files that it held last time.", root)

    def remembered(self, name: str, find: Callable[[], str]) -> str:
        """A finding about the root's layout that must outlast the mount."""
        if self.live or name not in self._layout:
            found = find()
            if not self._can_scan:
                return found
            self._changed |= self._layout.get(name) != found
            self._layout[name] = found
        return self._layout[name]

    def sizes(self, folder: str) -> dict[str, int]:
        """Bytes of each file in a folder; nothing if there is no such folder."""
        if self._can_scan and (self.live or folder not in self._folders):
            self._scan(folder)
        return {name: int(stamp.partition(":")[0]) for name, stamp in self._folders.get(folder, {}).items()}

    def choice(self, folder: str, label: str, choose: Callable[[], Iterable[str]]) -> list[tuple[str, str]]:
        """Pairs for `digests` of a few files in a tree too large to keep; `choose` gives relative paths."""
        key = folder + _LABEL + label
        if self._can_scan and (self.live or key not in self._folders):
            self._keep(key, {name: _stamp(self.root / folder / name) for name in choose()})
        return [(key, name) for name in self._folders.get(key, {})]

    def digests(
        self, files: Iterable[tuple[str, str]], digest_of: Callable[[Path], str] = file_digest
    ) -> dict[tuple[str, str], str]:
        """Content digests of listed (folder, name) pairs. Saves the inventory."""
        files = list(dict.fromkeys(files))
        unread: dict[str, list[tuple[str, str]]] = {}  # links to one file share a stamp
        for folder, name in files:
            if "=" not in (stamp := self._folders[folder][name]):
                unread.setdefault(stamp, []).append((folder, name))
        try:
            if unread:
                self._read(unread, digest_of)
        finally:
            if self._changed:
                write_text(self._path, json.dumps({"layout": self._layout, "folders": self._folders}))
                self._changed = False
        return {(folder, name): self._folders[folder][name].partition("=")[2] for folder, name in files}

    def _scan(self, folder: str) -> None:
        stamps = {}
        if (self.root / folder).is_dir():
            with os.scandir(self.root / folder) as entries:
                for entry in entries:
                    if not entry.name.startswith(".") and not entry.is_dir():
                        stamps[entry.name] = _stamp(entry)
        self._keep(folder, stamps)

    def _keep(self, folder: str, stamps: Mapping[str, str]) -> None:
        kept, found = self._folders.get(folder), {}
        for name, stamp in stamps.items():
            before = kept.get(name, "") if kept else ""
            found[name] = before if before.partition("=")[0] == stamp else stamp
        self._changed |= found != kept
        self._folders[folder] = found

    def _read(self, unread: dict[str, list[tuple[str, str]]], digest_of: Callable[[Path], str]) -> None:
        self._changed = True
        paths = [self.root / folder.partition(_LABEL)[0] / name for (folder, name), *_ in unread.values()]
        with ThreadPoolExecutor(_READERS) as pool, progress("reading new files", len(paths), "files") as bar:
            digests = pool.map(digest_of, paths)
            for (stamp, names), digest in zip(unread.items(), digests, strict=True):
                for folder, name in names:
                    self._folders[folder][name] = f"{stamp}={digest}"
                bar.update()


def read_raw(path: Path, digest: str | None = None) -> bytes:
    """A raw file's bytes. A key stands for one content, so any other is refused."""
    with open_raw(path) as file:
        content = file.read()
    if digest is not None:
        check_unchanged(path, content_digest(content), digest)
    return content


def check_unchanged(path: Path, digest: str, listed: str) -> None:
    if digest != listed:
        raise InputError(f"{path} changed after it was listed. Run snakemake again, with dataset.rescan on.")


def names_in(folder: Path) -> list[str]:
    """What a folder holds now, sorted and without hidden entries; nothing if there is no such folder."""
    return sorted(path.name for path in folder.iterdir() if path.name[0] != ".") if folder.is_dir() else []


def _stamp(entry: os.DirEntry[str] | Path) -> str:
    try:
        stat = entry.stat()
    except FileNotFoundError:
        raise InputError(
            f"{os.fspath(entry)} is a link to nothing. Restore its target or remove it."
        ) from None
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_ino}"
