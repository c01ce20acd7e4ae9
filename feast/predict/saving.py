"""One file's labels and confidence: in its copy where that has room, and otherwise beside it."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feast.predict.labeller import Labelling
from feast.predict.outputs import Outputs
from feast.predict.request import Request
from preprocess.arrays import Array
from preprocess.formats.confidence import CONFIDENCE, free_names, probability_names
from preprocess.formats.layout import CONFIDENCE_ENDING
from preprocess.formats.point_file import Added, PointFile, Room

_log = logging.getLogger(__name__)


class Names(NamedTuple):
    """Within the output folder."""

    labels: Path
    has_sidecar: bool

    @property
    def sidecar(self) -> Path:
        return self.labels.with_name(self.labels.name + CONFIDENCE_ENDING)

    @property
    def all(self) -> list[Path]:
        return [self.labels, self.sidecar] if self.has_sidecar else [self.labels]


def output_names(file: PointFile, subfolder: Path, request: Request) -> Names:
    name = f"{Path(file.labelled_name).stem}.npy" if request.as_npy else file.labelled_name
    return Names(subfolder / name, request.confidence and (request.as_npy or not file.room))


def save(
    file: PointFile,
    found: Labelling,
    classes: Mapping[int, str],
    names: Names,
    outputs: Outputs,
    request: Request,
) -> None:
    with outputs.writing(names.labels) as draft:
        if request.as_npy:
            with draft.open("wb") as stream:
                np.save(stream, found.labels)
        elif file.room and request.confidence:
            file.save(found.labels, _fields(found, classes, file.room, file.path), draft)
        else:
            if file.room and file.room.ours:
                _log.warning(
                    "%s: its %s is copied, and is of its former labels.", file.path, file.room.ours[0]
                )
            file.save(found.labels, {}, draft)
        # Before the new labels appear, so that no stop leaves them beside the confidence of others.
        outputs.discard(names.sidecar)
    if names.has_sidecar:
        with outputs.writing(names.sidecar) as draft, draft.open("wb") as stream:
            np.savez(stream, allow_pickle=False, **_arrays(found, classes))


def _fields(found: Labelling, classes: Mapping[int, str], room: Room, source: Path) -> Added:
    fields = {CONFIDENCE: found.confidence}
    if found.probabilities is not None:
        fields |= zip(probability_names(classes), found.probabilities.T, strict=True)
    names = free_names(list(fields), room.theirs)
    for wanted, name in zip(fields, names, strict=True):
        if name != wanted:
            _log.warning("%s has a field %s of its own. That is kept, and ours is %s.", source, wanted, name)
    if room.ours and not room.is_certain:
        _log.warning("%s: its %s seems to be ours, and is replaced.", source, ", ".join(room.ours))
    return dict(zip(names, fields.values(), strict=True))


def _arrays(found: Labelling, classes: Mapping[int, str]) -> dict[str, Array]:
    if found.probabilities is None:
        return {CONFIDENCE: found.confidence}
    return {
        CONFIDENCE: found.confidence,
        "probabilities": found.probabilities,
        "class_ids": np.array(list(classes)),
        "class_names": np.array(list(classes.values())),
    }
