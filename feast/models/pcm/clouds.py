"""Between the rows of packed clouds and one row a cloud.

Clouds of one size, as objects are, go through each operator together: a GPU would idle between 32 small ones.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def cloud_max(rows: Tensor, sizes: Sequence[int]) -> Tensor:
    return _reduced(torch.amax, rows, sizes)


def cloud_mean(rows: Tensor, sizes: Sequence[int]) -> Tensor:
    return _reduced(torch.mean, rows, sizes)


def _reduced(reduce: Callable[..., Tensor], rows: Tensor, sizes: Sequence[int]) -> Tensor:
    if _are_equal(sizes):
        return reduce(rows.unflatten(0, (len(sizes), -1)), dim=1)
    return torch.stack([reduce(part, dim=0) for part in rows.split(list(sizes))])


def to_rows(values: Tensor, sizes: Sequence[int]) -> Tensor:
    """Repeat each cloud's row of `values` [clouds, C] for all its points."""
    if _are_equal(sizes):
        return values.repeat_interleave(sizes[0], dim=0)
    return torch.cat([row.expand(size, -1) for row, size in zip(values, sizes, strict=True)])


def _are_equal(sizes: Sequence[int]) -> bool:
    return not torch.compiler.is_compiling() and len(set(sizes)) == 1  # one graph must serve any sizes
