"""Label point files. One that fails does not stop the others."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from feast.predict.labeller import Labeller
from feast.predict.outputs import Input, Outputs, find_inputs
from preprocess.arrays import Array
from preprocess.capture import Photo
from preprocess.errors import InputError, NotACloudError
from preprocess.formats.photos import find_photos, read_photo
from preprocess.formats.points import read_points
from preprocess.intake.options import Options


@dataclass(frozen=True)
class Request:
    options: Options
    as_npy: bool
    cameras: Sequence[Sequence[Path]] | None  # images and calibrations; None: look for each cloud's own
    category: str | None


def predict(
    run: Path, named: Sequence[Path], out: Path, request: Request, device: str, trust_code: bool
) -> None:
    inputs = find_inputs(named, out, as_npy=request.as_npy)
    if request.cameras and len(inputs) > 1:
        raise InputError("--camera belongs to one cloud. For several, put each one's images beside it.")
    labeller, outputs = Labeller(run, device=device, trust_code=trust_code), Outputs(out, inputs)
    # Mistakes in the options would fail every file.
    columns = labeller.completed(request.options).columns
    labeller.category_number(request.category)
    failures = []
    for one in inputs:
        try:
            _label(labeller, one, columns, outputs, request)
        except Exception as error:  # whatever a library makes of a bad file
            if isinstance(error, NotACloudError) and one.path not in named:
                print(f"{one.path} holds no rows of points, and is passed over.", file=sys.stderr)
                continue
            known = isinstance(error, InputError) and str(one.path) in str(error)
            failures.append(str(error) if known else f"{one.path}: {_described(error)}")
            if len(inputs) > 1:
                print(f"failed: {one.path}", file=sys.stderr)
    if len(inputs) > 1 and failures:
        failures.insert(0, f"{len(failures)} of {len(inputs)} files were not labelled.")
    if failures:
        raise InputError("\n".join(failures))


def _label(
    labeller: Labeller, one: Input, columns: Sequence[str] | None, outputs: Outputs, request: Request
) -> None:
    file = read_points(one.path, columns)
    name = one.subfolder / (f"{Path(file.labelled_name).stem}.npy" if request.as_npy else file.labelled_name)
    destination = outputs.claim(name, one.path)
    labels = labeller.label_file(file, request.options, _photos(labeller, one, request), request.category)
    with outputs.writing(name) as draft:
        if request.as_npy:
            with draft.open("wb") as stream:
                np.save(stream, labels)
        else:
            file.write(labels, draft)
    print(f"{destination}: {_summary(labels, labeller)}", flush=True)


def _photos(labeller: Labeller, one: Input, request: Request) -> list[Photo]:
    if request.cameras is not None:
        return [read_photo(*files) for files in request.cameras]
    return find_photos(one.path, one.tree) if labeller.config.inputs.camera else []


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
