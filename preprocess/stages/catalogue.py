from collections.abc import Iterable
from typing import Any

from preprocess.stages.base import Stage
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST
from preprocess.stages.neighbors import NEIGHBORS
from preprocess.stages.range_images import RANGE_IMAGES
from preprocess.stages.sampling import SAMPLING
from preprocess.stages.serialize import SERIALIZE
from preprocess.stages.voxelize import VOXELIZE

_IN_ORDER: tuple[Stage[Any], ...] = (
    INGEST,
    VOXELIZE,
    RANGE_IMAGES,
    CORRESPONDENCES,
    NEIGHBORS,
    SERIALIZE,
    SAMPLING,
)
STAGES = {stage.name: stage for stage in _IN_ORDER}


def with_sources(stages: Iterable[Stage[Any]]) -> list[Stage[Any]]:
    """The stages and all that they read, each after its sources."""
    wanted = {needed for stage in stages for needed in (stage, *stage.reads)}
    return [stage for stage in _IN_ORDER if stage in wanted]
