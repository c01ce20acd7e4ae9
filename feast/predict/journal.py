"""What predict has begun, written and finished in an output folder.

Each job appends to files of its own, because appends from several nodes overwrite one another on NFS.
No entry depends on the order of the others.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from preprocess.formats.layout import PREDICTED

_FOLDER = ".feast-mamba-journal"
Version = tuple[str, int]  # an output's name and modification time


class Journal:
    def __init__(self, out: Path, job: int = 0) -> None:
        self._out, self._job = out, job
        self._written: set[Version] = set()
        self._finished: dict[str, list[list[Version]]] = {}  # by key, each time that it was done
        self._sources: dict[Version, str] = {}
        self.attempts = Counter[str]()  # by key
        self.boxes: dict[str, Any] = {}  # of the inputs, since most formats must be read whole for one
        for entry in _entries((out / _FOLDER).glob("boxes-*")):
            self.boxes |= entry
        for entry in _entries([out / PREDICTED, *(out / _FOLDER).glob("written-*")]):
            with suppress(TypeError):
                self._written.update(entry.items())
        for entry in _entries((out / _FOLDER).glob("progress-*")):
            if "begun" in entry:
                self.attempts[entry["begun"]] += 1
            else:
                versions = list(entry["outputs"].items())
                self._finished.setdefault(entry["finished"], []).append(versions)
                self._sources |= dict.fromkeys(versions, entry["source"])

    def is_ours(self, name: Path) -> bool:
        """Whether an output is as predict left it."""
        return self._version(name) in self._written

    def source_of(self, name: Path) -> str | None:
        return self._sources.get(self._version(name))

    def is_finished(self, key: str) -> bool:
        """And its outputs are still there, untouched."""
        return any(
            all(self._version(Path(name)) == (name, time) for name, time in versions)
            for versions in self._finished.get(key, ())
        )

    def note_boxes(self, boxes: Mapping[str, Any]) -> None:
        if new := {key: box for key, box in boxes.items() if key not in self.boxes}:
            self.boxes |= new
            self._append("boxes", new)

    def note_begun(self, key: str) -> None:
        self._append("progress", {"begun": key})

    def note_written(self, name: Path, draft: Path) -> None:
        self._written.add(version := (name.as_posix(), draft.stat().st_mtime_ns))
        self._append("written", dict([version]))
        if not (self._out / PREDICTED).exists():  # it tells training that these labels are not true ones
            (self._out / PREDICTED).touch()

    def note_finished(self, key: str, source: str, names: Sequence[Path]) -> None:
        outputs = dict(map(self._version, names))
        self._append("progress", {"finished": key, "source": source, "outputs": outputs})

    def _version(self, name: Path) -> Version:
        path = self._out / name
        return name.as_posix(), path.stat().st_mtime_ns if path.exists() else -1

    def _append(self, kind: str, entry: dict[str, Any]) -> None:
        (self._out / _FOLDER).mkdir(parents=True, exist_ok=True)
        with (self._out / _FOLDER / f"{kind}-{self._job}.jsonl").open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps(entry))


def forget_progress(out: Path) -> None:
    """Every input then counts as due. The outputs stay until they are replaced."""
    for path in (out / _FOLDER).glob("progress-*"):
        path.unlink()


def _entries(files: Iterable[Path]) -> Iterator[dict[str, Any]]:
    for path in filter(Path.exists, files):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):  # a kill cut it short
                if isinstance(entry := json.loads(line), dict):
                    yield entry
