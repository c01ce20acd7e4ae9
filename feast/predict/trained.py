"""The fingerprint of a run's training data, which is kept in its training.json."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from feast.config.pcm import PcmSettings
from feast.config.schema import Config
from feast.pipeline.plan import Plan
from preprocess.errors import InputError
from preprocess.formats.columns import canonical_names
from preprocess.intake.cloud import SetAside, array_file, metric_cloud
from preprocess.intake.features import Feature
from preprocess.intake.fingerprint import Fingerprint, fingerprint_of, profile_of
from preprocess.intake.options import Options
from preprocess.intake.span import Span
from preprocess.intake.values import BRIGHTNESSES, groups_of
from preprocess.stages.ingest import INGEST

FORMAT_VERSION = 2  # of training.json
_MOST_FRAMES = 128
_ON_A_CAR = Span(1.6, 1.75, 1.9)  # metres; the LiDARs of KITTI, nuScenes and the demo


def training_fingerprint(plan: Plan) -> Fingerprint:
    """A folder has one before ingest. A benchmark's comes from evenly spaced frames of the cache."""
    if plan.fingerprint:
        return plan.fingerprint
    ids, names, store = plan.splits["train"], plan.dataset.features, plan.store()
    as_stored = Options(scales=dict.fromkeys(names, 1.0))
    profiles, counts = [], Counter[int]()
    for frame_id in ids[:: -(-len(ids) // _MOST_FRAMES)]:
        cloud = store.frame(frame_id).load(INGEST)
        file = array_file(cloud.xyz + cloud.origin, dict(zip(names, cloud.features.T, strict=True)), frame_id)
        profiles.append(profile_of(metric_cloud(file, as_stored, SetAside()), names, cloud.kind))
        counts.update(dict(enumerate(np.bincount(cloud.classes[cloud.classes >= 0]).tolist())))
    by_name = {name: counts[number] for number, name in enumerate(plan.dataset.class_map.names)}
    return fingerprint_of(profiles, cloud.kind, names, by_name, as_stored)


def read_fingerprint(run: Path, config: Config) -> Fingerprint:
    training = json.loads((run / "training.json").read_bytes())
    if (version := training["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{run} has format {version}, from a later release. Upgrade feast-mamba.")
    if "fingerprint" not in training:
        return _from_format_1(training, config, run)
    fingerprint = Fingerprint.model_validate(training["fingerprint"])
    if fingerprint.kind == "object" and isinstance(config.model, PcmSettings) and not config.model.height:
        fingerprint.geometry = {}  # the network never learns an object's size
    return fingerprint


def _from_format_1(training: dict[str, Any], config: Config, run: Path) -> Fingerprint:
    """It holds each feature's least, mean and greatest value. The voxels give a rough spacing."""
    features = {
        name: Feature(lowest=lowest, mean=mean, highest=highest)
        for name, (lowest, mean, highest) in zip(
            canonical_names(list(training["features"]), run), training["features"].values(), strict=True
        )
    }
    for group in set(groups_of(features)) & set(BRIGHTNESSES):
        level = np.mean([features[name].mean for name in group]).item()
        for name in group if level > 0 and features[group[0]].lowest >= 0 else ():
            features[name].level = Span(level / 3, level, level * 3)
    size, geometry = config.voxelize.size, {}
    if training["kind"] != "object":
        geometry["spacing"] = Span(size / 10, size, 5 * size)
    if training["kind"] == "scan" and config.dataset.name != "folder":
        geometry["sensor_height"] = _ON_A_CAR
    return Fingerprint(kind=training["kind"], geometry=geometry, features=features)
