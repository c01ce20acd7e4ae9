"""The built-in stages, and the stages of one config."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from preprocess.cache.entry import NewEntry
from preprocess.errors import InputError
from preprocess.settings import Settings
from preprocess.stages.base import Frame, Stage
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST
from preprocess.stages.neighbors import NEIGHBORS
from preprocess.stages.patches import PATCHES
from preprocess.stages.range_images import RANGE_IMAGES
from preprocess.stages.sampling import SAMPLING
from preprocess.stages.serialize import SERIALIZE
from preprocess.stages.voxelize import VOXELIZE

_IN_ORDER: list[Stage[Any]] = [
    INGEST,
    VOXELIZE,
    RANGE_IMAGES,
    CORRESPONDENCES,
    NEIGHBORS,
    SERIALIZE,
    SAMPLING,
    PATCHES,
]
STAGES = {stage.name: stage for stage in _IN_ORDER}


@dataclass(frozen=True)
class ConfiguredStage:
    stage: Stage[Any]
    settings: Settings | None = None

    def described(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json") if self.settings else {}

    def compute(self, frame: Frame) -> NewEntry:
        stage, entry = self.stage, self.stage.compute(frame, self.settings)
        if not isinstance(entry, NewEntry) or entry.arrays.keys() != stage.arrays.keys():
            raise InputError(f"{stage.name} must return a NewEntry with the arrays {list(stage.arrays)}.")
        for name in stage.features:
            if (shape := entry.arrays[name].shape) != (points := (frame.load(INGEST).usable,)):
                raise InputError(f"{stage.name}: the feature {name} has shape {shape}, and needs {points}.")
            if not np.isfinite(entry.arrays[name]).all():
                raise InputError(
                    f"{stage.name}: {name} is NaN or infinite in {frame.id}. Fill those values in."
                )
        return entry


Stages = Mapping[str, ConfiguredStage]  # by name, each after those that it reads


def with_sources(stages: Stages, names: Iterable[str]) -> list[str]:
    """These stages and all that they read, in the order in which they are built."""
    wanted = {source.name for name in names for source in (stages[name].stage, *stages[name].stage.reads)}
    return [name for name in stages if name in wanted]
