"""Label point files."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from feast.predict.labeller import Labeller
from preprocess.errors import InputError
from preprocess.files import read_kept, whole_file, write_text
from preprocess.formats.photos import find_photos, read_photo
from preprocess.formats.points import read_points

_WRITTEN = ".feast-mamba-labels.json"  # what predict wrote in a folder, and so may write again


def predict(
    run: Path,
    inputs: Sequence[Path],
    out: Path,
    *,
    as_npy: bool,
    cameras: Sequence[Sequence[Path]],
    category: str | None,
    scales: Mapping[str, float],
    device: str,
) -> None:
    if missing := [path for path in inputs if not path.is_file()]:
        raise InputError(f"{missing[0]} is not a file. Name point files; for a folder, use {missing[0]}/*.")
    if cameras and len(inputs) > 1:
        raise InputError("--camera belongs to one cloud. For several, put each one's images beside it.")
    labeller, outputs = Labeller(run, device=device), _Outputs(out, inputs)
    for path in inputs:
        cloud = read_points(path)
        destination = outputs.claim(
            f"{Path(cloud.labelled_name).stem}.npy" if as_npy else cloud.labelled_name, path
        )
        photos = [read_photo(*files) for files in cameras]
        if labeller.config.uses_camera and not photos:
            photos = find_photos(path)
        labels = labeller.label(
            cloud.xyz, cloud.fields, photos=photos, category=category, scales=scales, source=str(path)
        )
        if as_npy:
            with whole_file(destination) as draft, draft.open("wb") as file:
                np.save(file, labels)
        else:
            cloud.write(labels, destination)
        outputs.record(destination)
        counts = Counter(
            {
                labeller.class_names.get(id_, "no label"): int(n)
                for id_, n in enumerate(np.bincount(labels))
                if n
            }
        )
        print(
            f"{destination}: {len(labels):,} points; "
            + ", ".join(f"{name} {n:,}" for name, n in counts.most_common(4))
        )


class _Outputs:
    """Never replaces an input, nor a file that predict did not write, such as the true labels."""

    def __init__(self, folder: Path, inputs: Sequence[Path]) -> None:
        self._folder, self._inputs = folder, {path.resolve() for path in inputs}
        self._written: dict[str, int] = read_kept(folder / _WRITTEN)
        self._claimed: dict[str, Path] = {}

    def claim(self, name: str, source: Path) -> Path:
        path = self._folder / name
        if self._claimed.setdefault(name, source) != source:
            raise InputError(
                f"{self._claimed[name]} and {source} would both be written to {path}."
                " Give each its own --out."
            )
        if path.resolve() in self._inputs:
            raise InputError(f"{path} is an input, and would be overwritten. Choose another --out.")
        if path.exists() and self._written.get(name) != path.stat().st_mtime_ns:
            raise InputError(f"{path} exists and is not as predict left it. Choose another --out.")
        return path

    def record(self, path: Path) -> None:
        self._written[path.name] = path.stat().st_mtime_ns
        write_text(self._folder / _WRITTEN, json.dumps(self._written))
