"""An object's farthest points, with their sampled levels and nearest-neighbour tables."""

from dataclasses import dataclass

import numpy as np

from preprocess.arrays import Float32, Int32
from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.geometry.farthest import farthest_points
from preprocess.geometry.nearest import nearest_in
from preprocess.geometry.pyramid import Pyramid, PyramidShape, build_pyramid
from preprocess.settings import Settings
from preprocess.stages.base import Frame, Stage
from preprocess.stages.ingest import INGEST


class SamplingSettings(Settings):
    """They follow from the model's."""

    points: int
    shape: PyramidShape


@dataclass(frozen=True)
class Sampled:
    rows: Int32  # [S] the points that the network reads, ascending
    point_to_sample: Int32  # [N] each point's nearest of those
    pyramid: Pyramid


def _spread_rows(xyz: Float32, count: int) -> Int32:
    return np.sort(farthest_points(xyz, count)) if count < len(xyz) else np.arange(len(xyz), dtype=np.int32)


def _compute(frame: Frame, settings: SamplingSettings) -> NewEntry:
    xyz = frame.load(INGEST).xyz
    rows = _spread_rows(xyz, settings.points)
    arrays = {
        "rows": rows,
        "point_to_sample": nearest_in(xyz[rows], xyz, 1)[:, 0],
        "pyramid": build_pyramid(xyz[rows], settings.shape).to_rows(),
    }
    return NewEntry(arrays, settings.model_dump(mode="json"))


def _decode(entry: Entry, _: Frame) -> Sampled:
    rows, shape = entry.read("rows"), SamplingSettings.model_validate(entry.facts).shape
    return Sampled(
        rows, entry.read("point_to_sample"), Pyramid.from_rows(entry.read("pyramid"), len(rows), shape)
    )


SAMPLING = Stage(
    name="sampling",
    version=1,
    reads=(INGEST,),
    arrays={
        "rows": ArraySpec(("sample",), "the farthest points, ascending"),
        "point_to_sample": ArraySpec(("point",), "each point's nearest sample"),
        "pyramid": ArraySpec(("index",), "sampled levels and neighbour tables; see Pyramid.from_rows"),
    },
    settings=SamplingSettings,
    compute=_compute,
    decode=_decode,
)
