"""A room that is wider than those of training, as pieces that ingest centres each by itself.

The networks read a point's distance from its cloud's middle, and know nothing of larger distances.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from feast.evaluation.blocks import blocks
from preprocess.arrays import Bool, Int32
from preprocess.capture import Capture
from preprocess.intake.fingerprint import Fingerprint
from preprocess.stages.base import Frame
from preprocess.stages.catalogue import Stages
from preprocess.stages.ingest import INGEST
from preprocess.stages.memory import computed_frame

_WIDER = 1.25  # than the widest training cloud


@dataclass(frozen=True)
class Piece:
    frame: Frame  # its points in file order are `rows` of the whole
    rows: Int32
    own: Bool  # the rows that it labels; the others are its margin


def room_window(trained: Fingerprint | None) -> float | None:
    widths = trained.geometry.get("width") if trained and trained.kind == "room" else None
    return _WIDER * widths.high if widths else None


def is_one_piece(frame: Frame, window: float) -> bool:
    return len(list(islice(_blocks(frame, window), 2))) == 1


def pieces(frame: Frame, window: float, stages: Stages) -> Iterator[Piece]:
    cloud = frame.load(INGEST)
    for rows, own in _blocks(frame, window):
        points = np.hstack([cloud.xyz[rows], cloud.features[rows]])
        capture = Capture(points, cloud.classes[rows], cloud.photos, Path(frame.id), "room")
        yield Piece(computed_frame(frame.id, capture, stages), rows, own)


def _blocks(frame: Frame, window: float) -> Iterator[tuple[Int32, Bool]]:
    xyz = frame.load(INGEST).xyz
    return blocks(xyz, np.arange(len(xyz), dtype=np.int32), np.inf, window)
