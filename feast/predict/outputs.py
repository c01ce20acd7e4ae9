"""Where predict's outputs go, and which existing files it may replace."""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from preprocess.errors import InputError
from preprocess.files import whole_file
from preprocess.formats.companions import Tree
from preprocess.formats.layout import PREDICTED, cloud_folders, cloud_stem

_log = logging.getLogger(__name__)


class Input(NamedTuple):
    path: Path
    subfolder: Path  # of the output folder
    tree: Tree  # to find its images in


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


class Outputs:
    """Never replaces an input, nor a file that predict did not write, such as the true labels."""

    def __init__(self, folder: Path, inputs: Sequence[Input]) -> None:
        self._folder, self._inputs = folder, {one.path.resolve() for one in inputs}
        if folder.is_file():
            raise InputError(f"{folder} is a file. Name a folder for --out.")
        self._claimed: dict[Path, Path] = {}
        self._written: set[tuple[str, int]] = set()  # names and modification times
        if (folder / PREDICTED).exists():
            for line in (folder / PREDICTED).read_bytes().splitlines():
                with suppress(ValueError, AttributeError, TypeError):  # a kill cut it short
                    self._written.update(json.loads(line).items())

    def claim(self, name: Path, source: Path) -> Path:
        path = self._folder / name
        if self._claimed.setdefault(name, source) != source:
            raise InputError(
                f"{self._claimed[name]} and {source} would both be written to {path}. "
                "Give each its own --out."
            )
        if path.resolve() in self._inputs:
            raise InputError(f"{path} is an input, and would be overwritten. Choose another --out.")
        if path.exists() and (name.as_posix(), path.stat().st_mtime_ns) not in self._written:
            raise InputError(f"{path} exists and is not as predict left it. Choose another --out.")
        return path

    @contextmanager
    def writing(self, name: Path) -> Iterator[Path]:
        """A file is recorded before it appears, so that no stop leaves one that a rerun may not replace."""
        with whole_file(self._folder / name) as draft:
            yield draft
            with (self._folder / PREDICTED).open("a", encoding="utf-8") as record:
                record.write("\n" + json.dumps({name.as_posix(): draft.stat().st_mtime_ns}))
