"""One order for a cloud's points, whatever their order in the file."""

import numba
import numpy as np

from preprocess.arrays import Bool, Float32, Int32, Int64
from preprocess.geometry.sorting import sorted_with_rows


def usable_points(points: Float32, *, sensor_at_origin: bool = True) -> Bool:
    """Rows [N, 3 + F] that are finite and not at the sensor, where a missed return is put."""
    return _usable(np.ascontiguousarray(points, np.float32), sensor_at_origin)


def canonical_order(points: Float32, usable: Bool) -> Int32:
    """File rows: the usable ones by x, y, z and then features, followed by the others."""
    if _is_in_order(np.ascontiguousarray(points), usable):  # as a cached cloud stays, even when scaled
        return np.arange(len(points), dtype=np.int32)
    rows = np.flatnonzero(usable)
    kept = points.take(rows, axis=0)
    # One integer sort on x and most of y leaves very few ties, and is far quicker than a lexsort.
    keys, order = sorted_with_rows(_ascending_bits(kept[:, 0]) << 31 | _ascending_bits(kept[:, 1]) >> 1)
    tied = _tied(keys)
    tied_rows = order[tied]
    order[tied] = tied_rows[np.lexsort(kept[tied_rows].T[::-1])]
    return np.concatenate([rows[order], np.flatnonzero(~usable)]).astype(np.int32)


def _ascending_bits(values: Float32) -> Int64:
    """Integers in [0, 2**32) that sort as the floats do. Adding zero turns -0.0 into 0.0."""
    bits = (values + np.float32(0)).view(np.int32)
    return (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) + 2**31


def _tied(keys: Int64) -> Bool:
    equal = keys[1:] == keys[:-1]
    tied = np.zeros(len(keys), bool)
    tied[1:] |= equal
    tied[:-1] |= equal
    return tied


@numba.njit(cache=True, nogil=True)
def _is_in_order(points: Float32, usable: Bool) -> bool:
    for row in range(1, len(points)):
        for column in range(points.shape[1]):
            if points[row - 1, column] < points[row, column]:
                break
            if points[row - 1, column] != points[row, column]:
                return False
    return bool(usable.all())


@numba.njit(cache=True, nogil=True)
def _usable(points: Float32, sensor_at_origin: bool) -> Bool:
    usable = np.empty(len(points), np.bool_)
    for row in range(len(points)):
        good = not sensor_at_origin or points[row, 0] != 0 or points[row, 1] != 0 or points[row, 2] != 0
        for column in range(points.shape[1]):
            good &= np.isfinite(points[row, column])
        usable[row] = good
    return usable
