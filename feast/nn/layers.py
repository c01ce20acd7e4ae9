"""Small blocks over rows [N, channels]."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from feast.data.batch import Level
from feast.ops.layers.batch_norm import BatchNorm, moments
from feast.ops.layers.linear import linear
from feast.ops.layers.rms_norm import rms_norm
from feast.ops.simd.buffers import suits_kernels
from feast.ops.simd.vector import LANES
from feast.ops.sparse_conv import submanifold_conv


def full_precision(rows: Tensor) -> torch.autocast:
    return torch.autocast("cuda" if rows.is_cuda else "cpu", enabled=False)


class RowLinear(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        return linear(rows, self.weight, self.bias)


class RowNorm(nn.BatchNorm1d):
    """Batch norm, then a residual and ReLU if asked. It takes a single row too, as a tiny cloud can give."""

    def __init__(self, width: int, *, affine: bool = True, relu: bool = False, momentum: float = 0.1) -> None:
        super().__init__(width, affine=affine, momentum=momentum)
        self.relu = relu

    def forward(self, rows: Tensor, residual: Tensor | None = None) -> Tensor:
        learning, added = self.training and len(rows) > 1, [] if residual is None else [residual]
        fits = all(part.shape == (len(rows), self.num_features) for part in (rows, *added))
        if self.affine and fits and self.num_features >= LANES and suits_kernels(rows, self.weight, *added):
            mean, variance = self._learn(rows) if learning else (self.running_mean, self.running_var)
            assert variance is not None
            inverse_std = (variance + self.eps).rsqrt()
            return BatchNorm.apply(
                rows, self.weight, self.bias, residual, mean, inverse_std, learning, self.relu
            )
        if learning:
            rows = super().forward(rows)
        else:
            rows = functional.batch_norm(
                rows, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
            )
        if residual is not None:
            rows = residual + rows
        return rows.relu_() if self.relu else rows

    def _learn(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The rows' mean and variance, which also move the running ones as PyTorch's would."""
        assert self.running_mean is not None and self.running_var is not None
        assert self.num_batches_tracked is not None
        mean, variance = moments(rows)
        batches = int(self.num_batches_tracked.add_(1))
        share = 1 / batches if self.momentum is None else self.momentum
        self.running_mean.lerp_(mean, share)
        self.running_var.lerp_(variance * (len(rows) / (len(rows) - 1)), share)
        return mean, variance


class RowRmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, rows: Tensor) -> Tensor:
        return rms_norm(rows.float(), self.weight, eps=1e-5)


def norm_relu(width: int) -> nn.Sequential:
    # Checkpoints name layers by position, so the ReLU's place stays taken.
    return nn.Sequential(RowNorm(width, relu=True), nn.Identity())


def dense(in_width: int, out_width: int) -> nn.Sequential:
    return nn.Sequential(RowLinear(in_width, out_width, bias=False), *norm_relu(out_width))


class SparseConv(nn.Module):
    """A submanifold 3x3x3 convolution, batch norm, a residual if one is given, and ReLU."""

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(27 * in_width)
        self.weight = nn.Parameter(torch.empty(27, in_width, out_width).uniform_(-bound, bound))
        self.norm = RowNorm(out_width, relu=True)

    def forward(self, rows: Tensor, level: Level, residual: Tensor | None = None) -> Tensor:
        return self.norm(submanifold_conv(rows, self.weight, level.neighbours), residual)


class SparseResidual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = SparseConv(width, width), SparseConv(width, width)

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        return self.second(self.first(rows, level), level, residual=rows)
