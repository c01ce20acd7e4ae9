"""The stages without a cache."""

from dataclasses import dataclass
from functools import cache

from preprocess.cache.entry import NewEntry
from preprocess.datasets.base import Capture
from preprocess.stages.base import Frame
from preprocess.stages.catalogue import STAGES
from preprocess.stages.shards import StageSettings


@dataclass(frozen=True)
class OneFrame:
    """In place of a store."""

    held: Frame

    def frame(self, frame_id: str) -> Frame:
        return self.held


def computed_frame(frame_id: str, capture: Capture, settings: StageSettings) -> Frame:
    """A frame that computes each stage when it is first loaded."""

    @cache
    def entry_of(stage: str) -> NewEntry:
        return STAGES[stage].compute(frame, settings.get(stage))

    frame = Frame(frame_id, entry_of, capture)
    return frame
