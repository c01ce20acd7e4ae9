"""Read a shard through a copy on a node's own disk."""

import logging
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from preprocess.arrays import Array
from preprocess.cache.reader import ShardReader
from preprocess.errors import BadShardError
from preprocess.files import whole_folder

_log = logging.getLogger(__name__)


def local_folder(setting: Path | None) -> Path | None:
    """This user's folder for copies on this node."""
    if setting is None:
        return None
    if "$" in (expanded := os.path.expandvars(setting)) or not expanded:
        _log.warning("cache.local: a variable in %s is not set here. Reading from cache.root.", setting)
        return None
    return Path(expanded) / f"feast-mamba-{os.getuid()}"


class CopyingReader(ShardReader):
    """Copies the shard at the first read. An error always names the shard itself, never the copy."""

    def __init__(self, path: Path, folder: Path) -> None:
        super().__init__(path)
        self._folder, self._copy = folder, folder / path.parent.name / path.name
        self._reader: ShardReader | None = None
        self._copyable = True

    def read(self, name: str, place: int, start: int, stop: int | None) -> Array:
        if not self._copyable:
            return super().read(name, place, start, stop)
        for afresh in (False, True):
            try:
                if afresh or self._reader is None:
                    self._make_copy(afresh)
                    self._reader = ShardReader(self._copy)
                return self._reader.read(name, place, start, stop)
            except BadShardError as error:
                if not afresh:
                    _log.warning("%s: copying it again", error.fault)
            except OSError as error:
                _log.warning("cache.local: %s is read in place, since copying failed (%s)", self.path, error)
                break
        self._copyable = False
        return super().read(name, place, start, stop)

    def _make_copy(self, afresh: bool) -> None:
        _make_private(self._folder)
        with FileLock(self._copy.with_suffix(".lock")):
            if afresh or not self._is_current():
                with whole_folder(self._copy, replace=True) as draft:
                    shutil.copytree(self.path, draft, dirs_exist_ok=True)

    def _is_current(self) -> bool:
        """`--forcerun` rewrites a shard under the same name. Copies keep their files' times."""
        with suppress(FileNotFoundError):
            return len({(shard / "zarr.json").stat().st_mtime_ns for shard in (self.path, self._copy)}) == 1
        return False


def _make_private(folder: Path) -> None:
    """Its name can be guessed, so on a shared disk another user may have made it, to read or swap copies."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise PermissionError(f"{folder} is a link, is another user's, or lets others write to it")
