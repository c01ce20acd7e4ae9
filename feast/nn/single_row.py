"""Batch norm for levels that may hold a single voxel, as a tiny cloud's do."""

from torch import Tensor, nn
from torch.nn import functional


def batch_normed(norm: nn.BatchNorm1d, rows: Tensor) -> Tensor:
    """One row has no variance, and PyTorch refuses to train on it. It takes the running statistics."""
    if len(rows) > 1:
        return norm(rows)
    return functional.batch_norm(
        rows, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps
    )
