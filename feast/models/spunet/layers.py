"""SpUNet's convolutions. Each is followed by a batch norm, and so has no bias."""

import math

import torch
from torch import Tensor, nn

from feast.data.batch import Level
from feast.nn.octants import OCTANTS, WideConv, from_octants, to_octants
from feast.ops.sparse_conv import submanifold_conv


def initialised(weight: Tensor) -> Tensor:
    return nn.init.trunc_normal_(weight, std=0.02)


def _batch_norm(width: int) -> nn.BatchNorm1d:
    return nn.BatchNorm1d(width, eps=1e-3, momentum=0.01)


class Stem(nn.Module):
    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.conv, self.norm = WideConv(in_width, out_width), _batch_norm(out_width)
        initialised(self.conv.weight)

    def forward(self, rows: Tensor, fine: Level, coarse: Level) -> Tensor:
        return self.norm(self.conv(rows, fine, coarse)).relu_()


class Downsample(nn.Module):
    """A 2x2x2 convolution of stride 2."""

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(OCTANTS * in_width, out_width, bias=False), _batch_norm(out_width)

    def forward(self, rows: Tensor, fine: Level, coarse: Level) -> Tensor:
        return self.norm(self.linear(to_octants(rows, fine, coarse))).relu_()


class Upsample(nn.Module):
    """A transposed 2x2x2 convolution of stride 2, onto the voxels that exist."""

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(in_width, OCTANTS * out_width, bias=False), _batch_norm(out_width)
        bound = 1 / math.sqrt(OCTANTS * in_width)  # a convolution counts its taps among its inputs
        nn.init.uniform_(self.linear.weight, -bound, bound)

    def forward(self, rows: Tensor, fine: Level, coarse: Level) -> Tensor:
        return self.norm(from_octants(self.linear(rows), fine, coarse)).relu_()


class Conv(nn.Module):
    """A submanifold 3x3x3 convolution."""

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(initialised(torch.empty(27, in_width, out_width)))
        self.norm = _batch_norm(out_width)

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        return self.norm(submanifold_conv(rows, self.weight, level.neighbours))


class Projection(nn.Module):
    """A 1x1x1 convolution."""

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(in_width, out_width, bias=False), _batch_norm(out_width)
        initialised(self.linear.weight)

    def forward(self, rows: Tensor) -> Tensor:
        return self.norm(self.linear(rows))


class ResidualBlock(nn.Module):
    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.first, self.second = Conv(in_width, out_width), Conv(out_width, out_width)
        self.shortcut = nn.Identity() if in_width == out_width else Projection(in_width, out_width)

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        return (self.second(self.first(rows, level).relu_(), level) + self.shortcut(rows)).relu_()
