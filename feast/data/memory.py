"""How many of a frame's points FEAST-Mamba can take in one pass.

Counting points cannot tell: where they lie far apart, no level of the U-Net has fewer voxels than points.
"""

import numpy as np

from feast.config.model import SIZES, FeastSettings
from preprocess.geometry.voxels import Voxels

# Peak bytes for each channel, measured in training on a CPU, in float32 and without recomputation.
_POINT_BYTES, _BLOCK_BYTES = 100, 80
LABELLING_SHARE = 0.25  # of that, without gradients
_FEWEST_POINTS = 64


def points_within(gigabytes: float, voxels: Voxels, model: FeastSettings) -> int:
    """So many fit, wherever they are cut: a voxel's points share its cost, and the dearest are counted."""
    costs = np.zeros(len(voxels.levels[-1].counts), np.float32)
    for depth, level in reversed(list(enumerate(voxels.levels))):
        blocks = 1 if level is voxels.levels[-1] else 2
        costs += blocks * _BLOCK_BYTES * model.level_widths[depth] / level.counts
        costs = costs[level.from_finer]
    costs += _POINT_BYTES * SIZES[model.size].encoder_width
    totals, budget = np.cumsum(np.sort(costs)[::-1], dtype=np.float64), gigabytes * 1e9
    if totals[-1] <= budget:  # a mix of frames has room for more of the same
        return int(budget / totals[-1] * len(totals))
    return max(int(np.searchsorted(totals, budget)), _FEWEST_POINTS)
