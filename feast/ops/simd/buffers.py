"""Arrays as the kernels want them: float32, dense, and with rows of whole vectors."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from feast.ops.simd.vector import LANES
from preprocess.arrays import Array, Float32

_CACHE_LINE = 64


def whole_vectors(width: int) -> int:
    return width + -width % LANES


def pad_columns(tensor: Tensor, multiple: int = LANES) -> Tensor:
    """Append zeros to each row, by default up to a whole number of vectors."""
    missing = -tensor.shape[-1] % multiple
    return functional.pad(tensor, (0, missing)) if missing else tensor


def as_array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


def zeros(*shape: int) -> Float32:
    """Zeros that start on a cache line. NumPy's come untouched from the system, in huge pages if it can."""
    return _aligned(np.zeros, shape)


def empty_rows(*shape: int) -> Tensor:
    """In NumPy's memory, since PyTorch's large tensors are faulted in one small page at a time."""
    return torch.from_numpy(_aligned(np.empty, shape))


def _aligned(allocate: Callable[..., Float32], shape: tuple[int, ...]) -> Float32:
    size = math.prod(shape)
    spare = allocate(size + _CACHE_LINE // 4, np.float32)
    start = -spare.ctypes.data % _CACHE_LINE // 4
    return spare[start : start + size].reshape(shape)
