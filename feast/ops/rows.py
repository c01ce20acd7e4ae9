"""Moving rows between points, voxels and cells."""

import torch
from torch import Tensor
from torch.nn import functional


def gather_rows(rows: Tensor, index: Tensor) -> Tensor:
    """rows[index] as [*index.shape, C], with zeros where the index is -1."""
    padded = functional.pad(rows, (0, 0, 1, 0))
    return padded.index_select(0, index.flatten() + 1).unflatten(0, index.shape)


def mean_rows(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """[count, C] means of the rows in each group; zeros for a group without any."""
    sums = rows.new_zeros(count, rows.shape[1]).index_add_(0, groups, rows)
    return sums / torch.bincount(groups, minlength=count).clamp_min(1).unsqueeze(1)
