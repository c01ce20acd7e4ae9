"""The settings for what a point reads. The voxel models share them, so that they can be compared."""

from typing import Literal

from pydantic import PositiveFloat

from feast.config.model import Inputs
from feast.models.base import Model

Axes = tuple[Literal["x", "y", "z"], ...]


class PointInputs(Model):
    position: Axes = ("x", "y", "z")
    """The coordinates that each point reads. With few scenes, fewer leave less to learn by heart."""
    distance: bool = False
    """Each point reads its distance from the vertical axis through the sensor, or through a room's middle."""
    columns: PositiveFloat | None = None
    """Each point also reads its place between the lowest and highest point of its vertical column, for
    columns of 1, 2, 4 and 8 times this edge, in metres. Unset: it does not."""
    relative_intensity: bool = False
    """Divide each frame's intensity by its mean, so that no sensor's gain changes a label."""

    @property
    def place_width(self) -> int:
        return len(set(self.position)) + self.distance

    def inputs(self) -> Inputs:
        return Inputs(columns=self.columns, relative_intensity=self.relative_intensity)
