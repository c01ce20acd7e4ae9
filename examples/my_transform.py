"""A transform: a passing lorry hides a sector of the scan.

preset: demo
augment: {transforms: [{name: "my_transform:HideSector", degrees: 40}]}
"""

from typing import Annotated

import numpy as np
from pydantic import Field

import feast


class HideSector(feast.Transform):
    voids = ("voxels",)  # the default. A transform that changes only features would say `voids = ()`.

    chance: Annotated[float, Field(ge=0, le=1)] = 0.5
    degrees: Annotated[float, Field(gt=0, lt=360)] = 30

    def __call__(self, scene: feast.Scene, random: np.random.Generator) -> feast.Scene:
        if random.random() >= self.chance:
            return scene  # the cached indices still hold
        headings = np.degrees(np.arctan2(scene.xyz[:, 1], scene.xyz[:, 0]))
        return scene.take((headings - random.uniform(0, 360)) % 360 > self.degrees)
