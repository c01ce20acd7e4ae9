"""Which of too many points to draw."""

import numpy as np

from preprocess.arrays import Int64


def spread_rows(count: int, most: int) -> Int64:
    """Ascending, one at random from each of `most` equal stretches. A fixed step would draw stripes."""
    if count <= most:
        return np.arange(count)
    edges = np.arange(most + 1) * count // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])
