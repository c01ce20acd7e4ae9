"""Label point files, for the command and for the workflow's jobs. One that fails does not stop the others."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from feast.predict.inputs import Input
from feast.predict.labeller import Labeller
from feast.predict.lending import Lenders
from feast.predict.outputs import OutputKeys, Outputs
from feast.predict.request import Request
from feast.predict.saving import output_names, save
from feast.predict.tiling import Tiling
from preprocess.arrays import Array
from preprocess.capture import Photo
from preprocess.errors import InputError, NotACloudError
from preprocess.files import remove_drafts
from preprocess.formats.photos import find_photos, read_photo
from preprocess.formats.points import read_points


class FileLabeller:
    def __init__(
        self, labeller: Labeller, inputs: Sequence[Input], out: Path, request: Request, job: int = 0
    ) -> None:
        """`inputs` are all that the user gave, whichever of them this job labels."""
        self._labeller, self._inputs, self._request = labeller, inputs, request
        self._outputs, self._keys = Outputs(out, inputs, job), OutputKeys(labeller.run, request)
        # Mistakes in the options would fail every file.
        self._columns = labeller.completed(request.options).columns
        labeller.category_number(request.category)
        self._tiling = Tiling(inputs, labeller.config, request.options, self._outputs.journal.boxes)

    def label(self, share: Sequence[Input], *, resume: bool) -> list[str]:
        """Returns a message for each failure. To `resume` is to pass over the files that are up to date."""
        journal, neighbours = self._outputs.journal, {one: self._tiling.neighbours(one) for one in share}
        journal.note_boxes(self._tiling.known)
        keyed = [(self._keys.of(one, neighbours[one]), one) for one in share]
        if resume:
            keyed = [(key, one) for key, one in keyed if not journal.is_finished(key)]
            # A file that killed an earlier job may kill this one too, so it goes last.
            keyed.sort(key=lambda pair: journal.attempts[pair[0]])
        with TemporaryDirectory() as scratch:
            due = {one: neighbours[one] for _, one in keyed}
            return self._label_each(
                keyed, Lenders(self._labeller, self._request.options, self._tiling, due, Path(scratch))
            )

    def _label_each(self, keyed: Sequence[tuple[str, Input]], lenders: Lenders) -> list[str]:
        journal, failures = self._outputs.journal, []
        for key, one in keyed:
            journal.note_begun(key)
            try:
                names = self._label(one, lenders, is_retry=key in journal.attempts)
                journal.note_finished(key, one.place, names)
            except Exception as error:  # whatever a library makes of a bad file
                known = isinstance(error, InputError) and str(one.path) in str(error)
                failures.append(str(error) if known else f"{one.path}: {_described(error)}")
                if len(self._inputs) > 1:
                    print(f"failed: {one.path}", file=sys.stderr)
            lenders.release(one)
        return failures

    def _label(self, one: Input, lenders: Lenders, *, is_retry: bool) -> list[Path]:
        """Returns the names of its outputs."""
        labeller, outputs, request = self._labeller, self._outputs, self._request
        try:
            file = read_points(one.path, self._columns)
        except NotACloudError:
            if not one.tree.root:
                raise
            print(f"{one.path} holds no rows of points, and is passed over.", file=sys.stderr)
            return []
        names = output_names(file, one.subfolder, request)
        for name in names.all:
            outputs.claim(name, one)
            if is_retry:
                remove_drafts(outputs.folder / name)
        found = labeller.predict_file(
            file,
            request.options,
            self._photos(one),
            request.category,
            probabilities=request.probabilities,
            margins=lenders.margins(one, file),
        )
        save(file, found, labeller.class_names, names, outputs, request)
        print(f"{outputs.folder / names.labels}: {_summary(found.labels, labeller)}", flush=True)
        return names.all

    def _photos(self, one: Input) -> list[Photo]:
        if self._request.cameras is not None:
            return [read_photo(*files) for files in self._request.cameras]
        return find_photos(one.path, one.tree) if self._labeller.config.inputs.camera else []


def _summary(labels: Array, labeller: Labeller) -> str:
    names, counts = labeller.class_names, Counter[str]()
    for raw_id in np.flatnonzero(points := np.bincount(labels)).tolist():
        counts[names.get(raw_id, "not labelled")] += int(points[raw_id])
    if labeller.dataset.task == "classification" and counts:
        return counts.most_common(1)[0][0]
    unlabelled = [("not labelled", count)] if (count := counts.pop("not labelled", 0)) else []
    parts = ", ".join(f"{name} {count:,}" for name, count in counts.most_common(4) + unlabelled)
    return f"{len(labels):,} points" + (f"; {parts}" if parts else "")


def _described(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "memory ran out. Split the file."
    return str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"
