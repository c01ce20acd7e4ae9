"""Looks at the data, and hands its fingerprint to the rules for that kind of data."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from feast.config.auto.choices import Choices
from feast.config.auto.objects import plan_objects
from feast.config.auto.scenes import plan_patches, plan_scans, plan_voxels
from feast.config.presets import overridden
from feast.config.schema import CacheSettings
from feast.config.training import AutoSettings
from preprocess.datasets.base import OBJECT_FOLDER, OWN_FOLDERS, DatasetSettings
from preprocess.datasets.folder.dataset import OwnFolder
from preprocess.datasets.objects.class_folders import holds_objects
from preprocess.intake.fingerprint import Fingerprint

Looks = dict[str, Fingerprint]  # by the data's settings, so that a sweep looks once


def with_plan(preset: dict[str, Any], written: Mapping[str, Any], looks: Looks) -> dict[str, Any]:
    """The preset's values, and those that follow from the data."""
    values = overridden(preset, written)
    try:
        auto = AutoSettings.model_validate(values.get("auto", {}))
        dataset = DatasetSettings.model_validate(values.get("dataset"))
        cache = CacheSettings.model_validate(values.get("cache", {})).root
    except ValidationError:
        return preset  # the whole config's validation explains it
    if auto.derive == "nothing" or dataset.name not in OWN_FOLDERS:
        return preset
    choices = Choices(preset, written, auto.minutes)
    if auto.derive == "voxels":
        if dataset.root and dataset.name != OBJECT_FOLDER:
            plan_voxels(choices, _fingerprint(dataset, cache, looks))
        return choices.with_reasons()
    if dataset.name == OBJECT_FOLDER or (not dataset.kind and holds_objects(dataset, cache)):
        plan_objects(choices, dataset, cache)
        return choices.with_reasons()
    if not dataset.kind and OwnFolder.holds_sweeps(dataset, cache):
        kind = choices.choose("dataset.kind", "scan", "Each cloud is one sweep of a LiDAR at its origin.")
        dataset = dataset.model_copy(update={"kind": kind})
    fingerprint = _fingerprint(dataset, cache, looks)
    (plan_scans if dataset.kind == "scan" else plan_patches)(choices, fingerprint)
    return choices.with_reasons()


def _fingerprint(dataset: DatasetSettings, cache: Path, looks: Looks) -> Fingerprint:
    """Without the features, so that none is refused before the rules have chosen it."""
    if (asked := json.dumps([dataset.model_dump(mode="json"), str(cache)])) not in looks:
        settings = OwnFolder.completed(dataset, cache).model_copy(update={"features": (), "images": False})
        looks[asked] = OwnFolder(settings, cache).training_fingerprint()
    return looks[asked]
