"""The kept list of raw files. A file is read again only when its size, times or inode change."""

import json
import logging
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from preprocess.cache.keys import content_digest, key_of
from preprocess.errors import InputError
from preprocess.files import write_text
from preprocess.progress import progress

_log = logging.getLogger(__name__)
_READERS = 8  # threads; they wait on the disk, not on a core


class Inventory:
    """Lists folders under `root`, from the disk or, when the data is unmounted, from the last listing."""

    def __init__(self, root: Path, cache_root: Path, *, rescan: bool) -> None:
        self.root = root
        self._path = cache_root / "inventory" / f"{key_of(str(root.absolute()))}.json"
        kept = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        # folder -> file name -> "size:mtime:ctime:inode", then "=digest" once the file has been read
        self._folders: dict[str, dict[str, str]] = kept.get("folders", {})
        self._layout: dict[str, str] = kept.get("layout", {})
        self._changed = False
        mounted = root.is_dir() and any(root.iterdir())
        self.live = not self._folders or (mounted and rescan)
        self._can_scan = mounted
        if self._folders and not mounted:
            _log.warning("%s is absent or empty: going by the files that it held last time.", root)

    def remembered(self, name: str, find: Callable[[], str]) -> str:
        """A finding about the root's layout that must outlast the mount."""
        if self.live or name not in self._layout:
            self._layout[name] = find()
        return self._layout[name]

    def sizes(self, folder: str) -> dict[str, int]:
        """Bytes of each file in a folder; nothing if there is no such folder."""
        if self._can_scan and (self.live or folder not in self._folders):
            self._scan(folder)
        return {name: int(stamp.partition(":")[0]) for name, stamp in self._folders.get(folder, {}).items()}

    def digests(self, files: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """Content digests of listed (folder, name) pairs. Saves the inventory."""
        files = list(dict.fromkeys(files))
        unread: dict[str, list[tuple[str, str]]] = {}  # links to one file share a stamp
        for folder, name in files:
            if "=" not in (stamp := self._folders[folder][name]):
                unread.setdefault(stamp, []).append((folder, name))
        try:
            if unread:
                self._read(unread)
        finally:
            if self._changed:
                write_text(self._path, json.dumps({"layout": self._layout, "folders": self._folders}))
        return {(folder, name): self._folders[folder][name].partition("=")[2] for folder, name in files}

    def _scan(self, folder: str) -> None:
        kept, found = self._folders.get(folder), {}
        if (self.root / folder).is_dir():
            with os.scandir(self.root / folder) as entries:
                for entry in entries:
                    if not entry.name.startswith(".") and not entry.is_dir():
                        stamp = _stamp(entry)
                        before = kept.get(entry.name, "") if kept else ""
                        found[entry.name] = before if before.partition("=")[0] == stamp else stamp
        self._changed |= found != kept
        self._folders[folder] = found

    def _read(self, unread: dict[str, list[tuple[str, str]]]) -> None:
        self._changed = True
        paths = [self.root.joinpath(*names[0]) for names in unread.values()]
        with ThreadPoolExecutor(_READERS) as pool, progress("reading new files", len(paths), "files") as bar:
            digests = pool.map(lambda path: content_digest(read_raw(path)), paths)
            for (stamp, names), digest in zip(unread.items(), digests, strict=True):
                for folder, name in names:
                    self._folders[folder][name] = f"{stamp}={digest}"
                bar.update()


def read_raw(path: Path, digest: str | None = None) -> bytes:
    """A raw file's bytes. A key stands for one content, so any other is refused."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Mount the data or restore it.") from None
    if digest is not None and content_digest(content) != digest:
        raise InputError(f"{path} changed after it was listed. Run snakemake again, with dataset.rescan on.")
    return content


def _stamp(entry: os.DirEntry[str]) -> str:
    try:
        stat = entry.stat()
    except FileNotFoundError:
        raise InputError(f"{entry.path} is a link to nothing. Restore its target or remove it.") from None
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_ino}"
