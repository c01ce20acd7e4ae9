"""The stages without a cache."""

from functools import cache

from preprocess.cache.entry import NewEntry
from preprocess.datasets.base import Capture
from preprocess.stages.base import Frame
from preprocess.stages.catalogue import STAGES
from preprocess.stages.shards import StageSettings


def computed_frame(frame_id: str, capture: Capture, settings: StageSettings) -> Frame:
    """A frame that computes each stage when it is first loaded."""

    @cache
    def entry_of(stage: str) -> NewEntry:
        return STAGES[stage].compute(frame, settings.get(stage))

    frame = Frame(frame_id, entry_of, capture)
    return frame
