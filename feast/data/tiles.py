"""A cloud too large for one pass, in tiles. One tile labels each point, and sees its surroundings too."""

import numpy as np

from preprocess.arrays import Float32, Int64

_CORE_SHARE = 0.7  # of a tile's points, at most; the rest is context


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
