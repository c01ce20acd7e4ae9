"""Between the rows of packed clouds and one row a cloud."""

from collections.abc import Sequence

import torch
from torch import Tensor


def cloud_max(rows: Tensor, sizes: Sequence[int]) -> Tensor:
    return torch.stack([part.amax(dim=0) for part in rows.split(list(sizes))])


def cloud_mean(rows: Tensor, sizes: Sequence[int]) -> Tensor:
    return torch.stack([part.mean(dim=0) for part in rows.split(list(sizes))])


def to_rows(values: Tensor, sizes: Sequence[int]) -> Tensor:
    """Repeat each cloud's row of `values` [clouds, C] for all its points."""
    return torch.cat([row.expand(size, -1) for row, size in zip(values, sizes, strict=True)])
