"""Orders around the vertical axis through the origin, where a scan's sensor stands."""

from typing import Literal

import numpy as np

from preprocess.arrays import Int32
from preprocess.geometry.sorting import sorted_with_rows

PolarOrder = Literal["ray", "ring"]
_RING_STEPS = 4096  # of a turn


def polar_order(cells: Int32, name: PolarOrder) -> Int32:
    """Rows of cells [N, 3]. A `ray` runs outwards within a sector, and a `ring` around at one distance.

    Both climb each column that they meet. A sector is one cell wide at half of the median distance.
    """
    if not len(cells):
        return np.empty(0, np.int32)
    x, y = cells[:, 0] + 0.5, cells[:, 1] + 0.5
    distance, turn = np.sqrt(x * x + y * y), np.arctan2(y, x) / (2 * np.pi) + 0.5
    if name == "ray":
        slow, fast = turn * np.ceil(np.pi * np.median(distance)), 2 * distance
    else:
        slow, fast = distance, turn * _RING_STEPS
    keys = slow.astype(np.int64)
    for part in (fast.astype(np.int64), cells[:, 2] - cells[:, 2].min()):
        keys = keys * (int(part.max()) + 1) + part
    # Past 63 bits, with voxels a million edges apart in all directions, the order is arbitrary but whole.
    return sorted_with_rows(keys & np.iinfo(np.int64).max)[1].astype(np.int32, copy=False)
