"""The fingerprint that a finished run keeps in its training.json."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from feast.config.exported import read_exported
from feast.config.schema import Config
from preprocess.errors import InputError
from preprocess.formats.columns import canonical_names
from preprocess.intake.features import Feature
from preprocess.intake.fingerprint import Fingerprint
from preprocess.intake.span import Span
from preprocess.intake.values import BRIGHTNESSES, groups_of

FORMAT_VERSION = 2  # of training.json
EARLY_COPY = "checkpoints/fingerprint.json"  # for a run that has not finished
_ON_A_CAR = {
    "sensor_height": Span(1.6, 1.75, 1.9),
    "tilt": Span(0, 1, 3),
}  # the LiDARs of KITTI, nuScenes and the demo


def read_fingerprint(run: Path, config: Config) -> Fingerprint:
    training = read_exported(run).training if run.is_file() else _training_of(run)
    if (version := training["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{run} has format {version}, from a later release. Upgrade feast-mamba.")
    if "fingerprint" not in training:
        return _from_format_1(training, config, run)
    fingerprint = Fingerprint.model_validate(training["fingerprint"])
    if fingerprint.kind == "object" and not config.inputs.object_size:
        fingerprint.geometry = {}  # the network never learns an object's size
    return fingerprint


def _training_of(run: Path) -> dict[str, Any]:
    path = run / "training.json"
    if not path.exists() and not (path := run / EARLY_COPY).exists():
        raise InputError(f"{run} keeps no fingerprint of its data yet. Let it finish training.")
    return json.loads(path.read_bytes())


def _from_format_1(training: dict[str, Any], config: Config, run: Path) -> Fingerprint:
    """It holds each feature's least, mean and greatest value. The voxels give a rough spacing."""
    features = {
        name: Feature(lowest=lowest, mean=mean, highest=highest)
        for name, (lowest, mean, highest) in zip(
            canonical_names(list(training["features"]), run), training["features"].values(), strict=True
        )
    }
    spread = 3 if config.dataset.name == "folder" else 1.15  # a benchmark has one sensor
    for group in set(groups_of(features)) & set(BRIGHTNESSES):
        level = np.mean([features[name].mean for name in group]).item()
        if level <= 0 or features[group[0]].lowest < 0:
            continue
        for name in group:
            features[name].level = Span(level / spread, level, level * spread)
            features[name].ceiling = features[name].highest
    size, geometry = config.voxelize.size, {}
    if training["kind"] != "object":
        geometry["spacing"] = Span(size / 10, size, 5 * size)
    if training["kind"] == "scan" and config.dataset.name != "folder":
        geometry |= _ON_A_CAR
    return Fingerprint(kind=training["kind"], geometry=geometry, features=features)
