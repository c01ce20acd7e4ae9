"""Files and folders that appear whole or not at all."""

import errno
import glob
import json
import logging
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_log = logging.getLogger(__name__)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a name to write a file or link under; it replaces `path` if the block succeeds."""
    draft = draft_name(path)
    try:
        yield draft
        if not draft.is_symlink():
            _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path, *, replace: bool) -> Iterator[Path]:
    """Yield an empty folder that becomes `path`. Without `replace`, the first of two writers wins."""
    draft = draft_name(path)
    draft.mkdir()
    try:
        yield draft
        for file in draft.rglob("*"):
            _flush(file)
        if replace and path.exists():
            path.rename(draft_name(path))
        draft.rename(path)
    except OSError as error:
        outrun = error.errno in (errno.ENOTEMPTY, errno.EEXIST) or not draft.exists()
        if not (outrun and path.exists()):
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    remove_drafts(path)


def remove_drafts(path: Path) -> None:
    """Clear away what killed writers of `path` left. Only for when `path` needs no other writer."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        with suppress(FileNotFoundError):
            if draft.is_dir():
                # Renamed first, so that a writer that is still alive cannot publish half of it.
                shutil.rmtree(draft.rename(draft_name(path)), ignore_errors=True)
            else:
                draft.unlink()


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """By relative path."""
    for name, content in contents.items():
        with whole_file(folder / name) as draft:
            draft.write_bytes(content)


def read_kept(path: Path) -> dict[str, Any]:
    """A JSON object that can be made again, so a missing or damaged file counts as empty."""
    if not path.exists():
        return {}
    with suppress(ValueError):
        if isinstance(kept := json.loads(path.read_bytes()), dict):
            return kept
    _log.warning("%s is damaged, and is started afresh.", path)
    return {}


def point_link(link: Path, target: Path) -> None:
    """Links are relative, so that their folder can be moved."""
    with whole_file(link) as draft:
        draft.symlink_to(os.path.relpath(target, link.parent))


def bytes_in(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def draft_name(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.partial")


def _flush(path: Path) -> None:
    """Without this, a node that loses power can keep the new name and lose the bytes."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
