"""Where predict's outputs go, which existing files it may replace, and which are up to date."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from feast.config.runs import finished_weights
from feast.predict.inputs import Input, stamps_of
from feast.predict.journal import Journal
from feast.predict.request import Request
from preprocess.cache.inventory import file_digest
from preprocess.cache.keys import key_of
from preprocess.errors import InputError
from preprocess.files import whole_file


class Outputs:
    """Never replaces an input, nor a file that predict did not write, such as the true labels."""

    def __init__(self, folder: Path, inputs: Sequence[Input], job: int = 0) -> None:
        """Jobs that write to one folder at once each have a number of their own."""
        if folder.is_file():
            raise InputError(f"{folder} is a file. Name a folder for --out.")
        self.folder, self.journal = folder, Journal(folder, job)
        self._inputs = {one.path.resolve() for one in inputs}
        self._by_place = {one.place: one.path for one in inputs}
        self._claimed: dict[Path, Path] = {}

    def claim(self, name: Path, source: Input) -> None:
        path = self.folder / name
        earlier = self._by_place.get(self.journal.source_of(name) or "", source.path)
        if (rival := self._claimed.setdefault(name, earlier)) != source.path:
            raise InputError(
                f"{rival} and {source.path} would both be written to {path}. Give each its own --out."
            )
        if path.resolve() in self._inputs:
            raise InputError(f"{path} is an input, and would be overwritten. Choose another --out.")
        if path.exists() and not self.journal.is_ours(name):
            raise InputError(
                f"{path} exists and is not as predict left it. Move it, or write to another folder."
            )

    @contextmanager
    def writing(self, name: Path) -> Iterator[Path]:
        """A file is recorded before it appears, so that no stop leaves one that a rerun may not replace."""
        with whole_file(self.folder / name) as draft:
            yield draft
            self.journal.note_written(name, draft)

    def discard(self, name: Path) -> None:
        """An earlier output that no longer holds, if it is as predict left it."""
        if self.journal.is_ours(name):
            (self.folder / name).unlink()


class OutputKeys:
    """An input's key changes with all that decides its outputs. The run counts by content, not by place."""

    def __init__(self, run: Path, request: Request) -> None:
        files = [run] if run.is_file() else [finished_weights(run), run / "config.yaml"]
        digests = list(map(file_digest, files))
        self._finds_cameras = request.cameras is None
        self._common = key_of(digests, repr(asdict(request)))

    def of(self, one: Input, neighbours: Sequence[Input]) -> str:
        stamps = []
        with suppress(InputError, OSError):  # labelling meets the same fault, and explains it
            stamps += one.stamps
            for image_and_calibration in one.tree.cameras(one.path.absolute()) if self._finds_cameras else ():
                stamps += stamps_of(image_and_calibration)
            for neighbour in neighbours:
                stamps += neighbour.stamps
        return key_of(self._common, str(one.path), one.place, stamps)
