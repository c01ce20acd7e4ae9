"""Which labels meet, seen from above, and which lie a kerb's height above which."""

from typing import NamedTuple

import numpy as np

from preprocess.arrays import Array
from preprocess.geometry.voxels import voxelize

_COLUMN = 1.0  # metres
_KERB_HEIGHTS = (0.04, 0.25)  # metres
_MOST_LABELS = 8  # in one column; more would be noise


class Border(NamedTuple):
    """A label with itself counts all of its columns."""

    label: int
    other: int
    columns: int  # that hold both
    kerbs: int  # of those, the ones in which the other's points lie a kerb higher


def borders(xyz: Array, labels: Array) -> list[Border]:
    """`labels` are not negative."""
    if not len(labels):
        return []
    column_of_point = voxelize(xyz * [1, 1, 0], _COLUMN, 1).point_to_voxel.astype(np.int64)
    span = int(labels.max()) + 1
    keys, part_of_point = np.unique(column_of_point * span + labels, return_inverse=True)
    columns, owners = np.divmod(keys, span)
    heights = np.bincount(part_of_point, xyz[:, 2]) / np.bincount(part_of_point)
    parts = np.arange(len(keys))[:, None]
    others = parts + np.arange(1 - _MOST_LABELS, _MOST_LABELS)  # a column's parts lie side by side
    meet = (others >= 0) & (others < len(keys)) & (columns.take(others, mode="clip") == columns[parts])
    first, second = np.broadcast_to(parts, others.shape)[meet], others[meet]
    rise = heights[second] - heights[first]
    pairs, places, counts = np.unique(
        owners[first] * span + owners[second], return_inverse=True, return_counts=True
    )
    kerbs = np.bincount(places, (rise > _KERB_HEIGHTS[0]) & (rise < _KERB_HEIGHTS[1])).astype(int)
    return [Border(*row) for row in np.column_stack([*np.divmod(pairs, span), counts, kerbs]).tolist()]
