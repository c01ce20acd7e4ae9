"""A run's copy of the user's modules. The process may hold other versions of them, under the same names."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from types import ModuleType

from preprocess.files import write_files

_LOCK = RLock()  # all threads share sys.path and sys.modules
_Sources = frozenset[tuple[Path, bytes]]  # by their paths within the folder


class RunCode:
    def __init__(self, folder: Path, names: frozenset[str]) -> None:
        """`names` are the modules and packages at the top of the folder."""
        self._folder, self._names = str(folder), names
        self._modules: dict[str, ModuleType] = {}
        self._is_in_force = False

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Within this, and only there, imports of those names give the run's copy."""
        if not self._names:
            yield
            return
        with _LOCK:
            if self._is_in_force:
                yield
                return
            displaced, self._is_in_force = self._exchanged(self._modules), True
            sys.path.insert(0, self._folder)
            try:
                yield
            finally:
                self._modules, self._is_in_force = self._exchanged(displaced), False
                sys.path.remove(self._folder)

    def _exchanged(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._names]
        taken = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(modules)
        return taken


NO_CODE = RunCode(Path(), frozenset())


def code_in(folder: Path) -> RunCode:
    """The same object, and so the same classes, for as long as the folder holds the same files."""
    sources = frozenset((file.relative_to(folder), file.read_bytes()) for file in folder.rglob("*.py"))
    return _code(folder.resolve(), sources)


def code_from(sources: Mapping[str, str]) -> RunCode:
    """Of modules that are given as text, by relative path."""
    return code_in(Path(_unpacked(frozenset(sources.items())).name)) if sources else NO_CODE


@cache
def _unpacked(sources: frozenset[tuple[str, str]]) -> TemporaryDirectory[str]:
    """The cache keeps the folder until the process ends."""
    folder = TemporaryDirectory(prefix="feast-mamba-code-")
    write_files(Path(folder.name), {name: text.encode() for name, text in sources})
    return folder


@cache
def _code(folder: Path, sources: _Sources) -> RunCode:
    return RunCode(folder, frozenset(path.parts[0].removesuffix(".py") for path, _ in sources))
