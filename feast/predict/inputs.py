"""The point files that predict is given, and how jobs share them."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from preprocess.errors import InputError
from preprocess.formats.companions import Tree
from preprocess.formats.layout import cloud_folders, cloud_stem

_log = logging.getLogger(__name__)


class Input(NamedTuple):
    path: Path
    subfolder: Path  # of the output folder
    tree: Tree  # to find its images in; without a root if the user named this very file

    @property
    def place(self) -> str:
        """In the mirrored tree."""
        return (self.subfolder / self.path.name).as_posix()

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    @property
    def stamps(self) -> list[tuple[int, int]]:
        return stamps_of([self.path, *self.tree.parts(self.path)])


def stamps_of(files: Iterable[Path]) -> list[tuple[int, int]]:
    """Sizes and times, since reading a whole survey to learn that it is unchanged would take hours."""
    return [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files)]


def find_inputs(named: Sequence[Path], out: Path, *, as_npy: bool) -> list[Input]:
    """Folders are mirrored, and so are the folders of files whose outputs would have one name."""
    named, inputs = list(dict.fromkeys(named)), []
    places = {path: Path(os.path.abspath(path if path.is_dir() else path.parent)) for path in named}  # noqa: PTH100
    names = Counter(cloud_stem(path.name) if as_npy else path.name for path in named)
    mirrored = any(path.is_dir() for path in named) or max(names.values()) > 1
    base, shared = Path(os.path.commonpath(list(places.values()))), Tree()
    for path in named:
        below = places[path].relative_to(base) if mirrored else Path()
        if not path.is_dir():
            inputs.append(Input(path, below, shared))
            continue
        tree = Tree(path.absolute())
        folders = list(cloud_folders(path, out))
        clouds = [cloud for folder in folders for cloud in tree.clouds(folder)]
        for stray in tree.strays(folders):
            _log.warning("%s is not of a kind that we read, and is passed over.", stray)
        if not clouds:
            raise InputError(f"{path} holds no point files. Name the files, or a folder that holds them.")
        inputs += [Input(cloud, below / cloud.parent.relative_to(path), tree) for cloud in clouds]
    return inputs


def shared_out(inputs: Sequence[Input], most: int) -> list[list[Input]]:
    """Runs of files with about equal bytes. Files whose outputs could have one name stay together."""
    namesakes: dict[tuple[Path, str], list[Input]] = {}
    for one in inputs:
        namesakes.setdefault((one.subfolder, cloud_stem(one.path.name)), []).append(one)
    sizes = [sum(one.size for one in group) + 1 for group in namesakes.values()]
    shares: dict[int, list[Input]] = {}
    done, total = 0, sum(sizes)
    for group, size in zip(namesakes.values(), sizes, strict=True):
        shares.setdefault((done + size // 2) * most // total, []).extend(group)
        done += size
    return list(shares.values())
