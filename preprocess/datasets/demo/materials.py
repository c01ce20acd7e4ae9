"""The demo's classes and how each looks to the two sensors."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from preprocess.datasets.demo.shapes import Vector


class Label(IntEnum):
    """SemanticKITTI's raw ids."""

    CAR = 10
    PERSON = 30
    ROAD = 40
    PARKING = 44
    BUILDING = 50
    FENCE = 51
    VEGETATION = 70
    TRUNK = 71
    TERRAIN = 72
    POLE = 80


@dataclass(frozen=True)
class Material:
    remission: float
    colour: Vector  # RGB in [0, 1]
    colour_spread: float  # between objects, per channel

    def varied(self, rng: np.random.Generator) -> "Material":
        red, green, blue = np.clip(self.colour + rng.uniform(-1, 1, 3) * self.colour_spread, 0, 1)
        return Material(self.remission + rng.uniform(-0.03, 0.03), (red, green, blue), 0)


# Parking and terrain share it, so that only the camera tells them apart.
_VERGE_REMISSION = 0.3

MATERIALS = {
    Label.CAR: Material(0.08, (0.45, 0.45, 0.55), 0.4),
    Label.PERSON: Material(0.42, (0.55, 0.4, 0.5), 0.3),
    Label.ROAD: Material(0.16, (0.3, 0.3, 0.32), 0.02),
    Label.PARKING: Material(_VERGE_REMISSION, (0.68, 0.4, 0.34), 0.05),
    Label.BUILDING: Material(0.44, (0.74, 0.7, 0.62), 0.1),
    Label.FENCE: Material(0.76, (0.56, 0.46, 0.3), 0.08),
    Label.VEGETATION: Material(0.6, (0.14, 0.36, 0.16), 0.05),
    Label.TRUNK: Material(0.18, (0.32, 0.22, 0.14), 0.04),
    Label.TERRAIN: Material(_VERGE_REMISSION, (0.4, 0.62, 0.26), 0.05),
    Label.POLE: Material(0.9, (0.6, 0.62, 0.66), 0.04),
}
