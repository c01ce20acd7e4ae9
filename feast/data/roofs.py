"""A piece of a raised surface, repeated until it is wider than the network can see.

Where all roofs are small, a network learns to know them by their edges, and takes a wide one for ground.
"""

from dataclasses import replace

import numpy as np

from feast.data.scene import NO_FRAME, PER_POINT, Scene, joined
from preprocess.arrays import Float32
from preprocess.stages.patches import HEIGHTS

_HALF_SIDE, _RAISED, _THICKNESS = 3, 5, 1  # voxels
_TRIES, _FEWEST_POINTS = 6, 24
_HIGHER = (1, 2)


def with_wide_roof(scene: Scene, edge: float, random: np.random.Generator) -> Scene:
    """The patch, whose terrain lies near the origin, is covered from one side and perhaps whole."""
    if not (piece := _level_piece(scene, edge, random)):
        return scene
    heights, half = scene.columns(HEIGHTS), _HALF_SIDE * edge
    reach = float(np.quantile(np.hypot(*scene.xyz[::8, :2].T), 0.9))
    steps = np.arange(-int(reach / half / 2), int(reach / half / 2) + 1)
    copies = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 1, 2)
    start = random.uniform(-1.5, 0.3) * reach
    copies = copies[2 * half * copies[:, 0, 0] + half >= start]
    most = 2 * len(scene) // len(piece) + 1  # a dense piece of a sparse patch would outgrow it
    if not len(copies := copies[np.argsort(np.abs(copies).max(axis=(1, 2)), kind="stable")[:most]]):
        return scene
    rows = np.tile(np.arange(len(piece)), len(copies))
    roof = replace(piece, **{name: getattr(piece, name)[rows] for name in PER_POINT})
    height = np.median(piece.features[:, heights[-1]]) * random.uniform(*_HIGHER)
    roof.xyz[:, :2] = (piece.xyz[:, :2] * (1 - 2 * (copies % 2)) + 2 * half * copies).reshape(-1, 2)
    roof.features[:, heights] = roof.xyz[:, 2:] - roof.xyz[:, 2].min() + [0, 0, height]
    roof.xyz[:, 2] += height
    roof.source[:] = NO_FRAME
    return joined([scene.take(scene.xyz[:, 0] < roof.xyz[:, 0].min()), roof])


def _level_piece(scene: Scene, edge: float, random: np.random.Generator) -> Scene | None:
    """A square of a thin surface with nothing seen below it, levelled and about the origin."""
    above_floor, _, above_terrain = scene.features[:, scene.columns(HEIGHTS)].T
    raised = (np.abs(above_floor) < 2 * edge) & (above_terrain > _RAISED * edge) & (scene.classes >= 0)
    for centre in random.choice(scene.xyz[raised], _TRIES) if raised.any() else ():
        offsets: Float32 = scene.xyz - centre
        inside = np.flatnonzero(np.abs(offsets[:, :2]).max(axis=1) < _HALF_SIDE * edge)
        if len(inside) < _FEWEST_POINTS:
            continue
        xyz = offsets[inside]
        plane = np.column_stack([xyz[:, :2], np.ones(len(xyz), np.float32)])
        xyz[:, 2] -= plane @ np.linalg.lstsq(plane, xyz[:, 2])[0]
        if np.ptp(xyz[:, 2]) < _THICKNESS * edge:
            return replace(scene.take(inside), xyz=xyz)
    return None
