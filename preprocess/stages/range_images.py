"""Range images, as indices: the loader fills them with whatever the points hold."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.geometry.range_image import RangeImage, render_range_image
from preprocess.settings import Settings
from preprocess.stages.base import Frame, Stage
from preprocess.stages.ingest import INGEST

Elevation = Annotated[float, Field(ge=-90, le=90)]


class RangeImageSettings(Settings):
    height: Annotated[int, Field(ge=1, le=2048)] = 64
    """Rows."""
    width: Annotated[int, Field(ge=16, le=16384)] = 2048
    """Columns, over the full turn."""
    up: Elevation = 3.0
    """Elevation of the top edge, in degrees."""
    down: Elevation = -25.0
    """Elevation of the bottom edge, in degrees."""

    @model_validator(mode="after")
    def _top_is_above_bottom(self) -> Self:
        if self.up <= self.down:
            raise ValueError("up must be greater than down")
        return self


def _compute(frame: Frame, settings: RangeImageSettings) -> NewEntry:
    xyz = frame.load(INGEST).xyz
    image = render_range_image(xyz, settings.height, settings.width, settings.up, settings.down)
    arrays = {"point_to_cell": image.point_to_cell, "cell_to_point": image.cell_to_point.ravel()}
    return NewEntry(arrays, {"shape": image.cell_to_point.shape})


def _decode(entry: Entry, _: Frame) -> RangeImage:
    return RangeImage(entry.read("point_to_cell"), entry.read("cell_to_point").reshape(entry.facts["shape"]))


RANGE_IMAGES = Stage(
    name="range_images",
    version=1,
    reads=(INGEST,),
    arrays={
        "point_to_cell": ArraySpec(("point",), "row * width + column of each point"),
        "cell_to_point": ArraySpec(("cell",), "the nearest point of each cell, row by row; -1 if none"),
    },
    settings=RangeImageSettings,
    compute=_compute,
    decode=_decode,
)
