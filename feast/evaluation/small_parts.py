"""A few points of a part that a shape lacks cost that part's whole IoU, so their neighbours outvote them."""

import numpy as np

from preprocess.arrays import Array, Float32
from preprocess.geometry.nearest import nearest_in


def absorb_small_parts(xyz: Float32, parts: Array, smallest: int) -> Array:
    """A point of a part with under `smallest` points takes the commonest larger part among its neighbours."""
    parts, sizes = parts.copy(), np.bincount(parts)
    small = np.flatnonzero(sizes[parts] < smallest)
    if 0 < len(small) < len(parts):
        around = parts[nearest_in(xyz, xyz[small], min(smallest + 1, len(xyz)))]
        votes = (around[..., None] == np.arange(len(sizes))).sum(axis=1) * (sizes >= smallest)
        parts[small] = np.where(votes.any(axis=1), votes.argmax(axis=1), parts[small])
    return parts
