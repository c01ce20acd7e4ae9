"""A cached stage: how flat each point's surroundings are. Every model then reads it as a feature.

preset: demo
stages: [{name: "my_stage:PLANARITY", neighbours: 12}]
"""

import numpy as np
from pydantic import Field

import feast


class PlanaritySettings(feast.Component):
    neighbours: int = Field(16, ge=3)


def planarity(frame: feast.Frame, settings: PlanaritySettings) -> feast.NewEntry:
    xyz = frame.load(feast.INGEST).xyz
    around = xyz[feast.nearest_in(xyz, xyz, min(settings.neighbours, len(xyz)))]
    around -= around.mean(axis=1, keepdims=True)
    least, middle, greatest = np.linalg.eigvalsh(around.mT @ around).T
    return feast.NewEntry({"planarity": ((middle - least) / (greatest + 1e-12)).astype(np.float32)})


PLANARITY = feast.Stage(
    name="planarity",
    reads=(feast.INGEST,),
    settings=PlanaritySettings,
    compute=planarity,
    arrays={"planarity": feast.ArraySpec(("point",), "from 0 for a line or a ball to 1 for a plane")},
    features=("planarity",),
)
