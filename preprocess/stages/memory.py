"""The stages without a cache."""

from dataclasses import dataclass
from functools import cache
from weakref import proxy

from preprocess.capture import Capture
from preprocess.stages.base import Frame
from preprocess.stages.catalogue import Stages


@dataclass(frozen=True)
class OneFrame:
    """In place of a store."""

    held: Frame

    def frame(self, frame_id: str) -> Frame:
        return self.held


def computed_frame(frame_id: str, capture: Capture, stages: Stages) -> Frame:
    """A frame that computes each stage when it is first loaded."""
    frame = Frame(frame_id, cache(lambda name: stages[name].compute(itself)), capture)
    itself: Frame = proxy(frame)  # in a cycle, tile after tile would wait for a rare search for garbage
    return frame
