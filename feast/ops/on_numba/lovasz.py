"""The Lovász slopes on the CPU, sorting only the points whose slope is not zero."""

import numpy as np
from torch import Tensor

from feast.ops.simd.buffers import as_array
from feast.ops.simd.parallel import run_tasks
from feast.ops.simd.vector import kernel
from preprocess.arrays import Array, Float32, Int32, Int64


def lovasz_slopes(errors: Tensor, truth: Tensor) -> Tensor:
    slopes = errors.new_zeros(errors.shape)
    run_tasks(_class_slopes, zip(*map(as_array, (errors, truth, slopes)), strict=True))
    return slopes


def _class_slopes(errors: Float32, truth: Array, slopes: Float32) -> None:
    keys = np.empty(len(errors), np.int64)
    keys = keys[: _pack_keys(errors.view(np.int32), truth, keys)]
    keys.sort()  # NumPy's sort of plain integers is vectorised
    _fill_slopes(keys, np.count_nonzero(truth), slopes)


@kernel
def _pack_keys(bits: Int32, truth: Array, keys: Int64) -> int:
    """Keys of error, place and truth. Past the class's last own point the slope is zero: those get none."""
    least = np.int32(2**31 - 1)
    for point in range(len(bits)):
        least = min(least, bits[point] if truth[point] else np.int32(2**31 - 1))
    count, floor = 0, least if truth.any() else 0
    for point in range(len(bits)):
        keys[count] = (-np.int64(bits[point]) << 32) + 2 * point + truth[point]
        count += bits[point] >= floor
    return count


@kernel
def _fill_slopes(keys: Int64, union: int, slopes: Float32) -> None:
    before = 0.0
    for rank, key in enumerate(keys):
        union += 1 - (key & 1)
        jaccard = (rank + 1) / union
        slopes[(key & 0xFFFFFFFF) >> 1], before = jaccard - before, jaccard
