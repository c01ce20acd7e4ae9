"""A cloud too large for one pass, in tiles. One tile labels each point, and sees its surroundings too."""

from collections.abc import Sequence

import numpy as np

from preprocess.arrays import Float32, Int64
from preprocess.geometry.voxels import Voxels

_FEWEST_POINTS = 64
_CORE_SHARE = 0.7  # of a tile's points, at most; the rest is context


def points_within(gigabytes: float, voxels: Voxels, point_bytes: float, voxel_bytes: Sequence[float]) -> int:
    """So many fit, wherever they are cut: a voxel's points share its cost, and the dearest are counted.

    Counting points cannot tell: where they lie far apart, no level has fewer voxels than points.
    """
    costs = np.zeros(len(voxels.levels[-1].counts), np.float32)
    for level, size in zip(voxels.levels[::-1], voxel_bytes[::-1], strict=True):
        costs += size / level.counts
        costs = costs[level.from_finer]
    totals, budget = np.cumsum(np.sort(costs + point_bytes)[::-1], dtype=np.float64), gigabytes * 1e9
    if totals[-1] <= budget:  # a mix of frames has room for more of the same
        return int(budget / totals[-1] * len(totals))
    return max(int(np.searchsorted(totals, budget)), _FEWEST_POINTS)


def tile_count(points: int, most: int) -> int:
    count = 1
    while points > most and -(-points // count) > _CORE_SHARE * most:
        count *= 2
    return count


def cut_tile(xyz: Float32, most: int, tile: int, *, filled: bool = True) -> tuple[Int64, Int64]:
    """The rows that the network reads, ascending, and the places among them of the rows that it labels.

    Unless `filled`, a tile takes only its share of context, and not all that `most` has room for.
    """
    core, count = np.arange(len(xyz)), tile_count(len(xyz), most)
    if count == 1:
        return core, core
    while count > 1:
        count //= 2
        inside = xyz[core]
        ranked = np.argsort(inside[:, np.ptp(inside, axis=0).argmax()], kind="stable")
        core = np.sort(core[np.array_split(ranked, 2)[tile // count % 2]])
    most = most if filled else min(most, int(len(core) / _CORE_SHARE))
    low, high = xyz[core].min(axis=0), xyz[core].max(axis=0)
    distances = np.square(xyz - xyz.clip(low, high)).sum(axis=1)
    distances[core] = -1
    farthest = np.partition(distances, most - 1)[most - 1]
    nearer = np.flatnonzero(distances < farthest)
    rows = np.sort(np.concatenate([nearer, np.flatnonzero(distances == farthest)[: most - len(nearer)]]))
    return rows, np.searchsorted(rows, core)
