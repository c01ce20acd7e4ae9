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
    # Summed in float32 whatever the rows are. Counted by index_add, since bincount waits for a GPU.
    sums = rows.new_zeros(count, rows.shape[1], dtype=torch.float32).index_add_(0, groups, rows.float())
    sizes = sums.new_zeros(count).index_add_(0, groups, sums.new_ones(len(groups)))
    return (sums / sizes.clamp_min(1).unsqueeze(1)).to(rows.dtype)
