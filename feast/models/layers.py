"""Small blocks over rows [N, channels]."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from feast.ops.backend import Backend
from feast.ops.sparse_conv import NeighbourTable, submanifold_conv


@dataclass(frozen=True)
class Execution:
    """How to compute; the results are the same."""

    backend: Backend
    checkpoint_activations: bool = False

    def run(self, block: nn.Module, *inputs: Any) -> Tensor:
        if not (self.checkpoint_activations and torch.is_grad_enabled()):
            return block(*inputs)
        return checkpoint(
            block, *inputs, use_reentrant=False, context_fn=lambda: (nullcontext(), _statistics_held(block))
        )


@contextmanager
def _statistics_held(block: nn.Module) -> Iterator[None]:
    """A recomputed forward pass must not count towards the running statistics again."""
    before = [buffer.clone() for buffer in block.buffers()]
    try:
        yield
    finally:
        for buffer, value in zip(block.buffers(), before, strict=True):
            buffer.data.copy_(value)


def full_precision(rows: Tensor) -> torch.autocast:
    return torch.autocast("cuda" if rows.is_cuda else "cpu", enabled=False)


class RowNorm(nn.BatchNorm1d):
    """Batch norm that also takes a single row, as the coarsest level of a tiny cloud can be."""

    def forward(self, rows: Tensor) -> Tensor:
        if self.training and len(rows) < 2:
            return functional.batch_norm(
                rows, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
            )
        return super().forward(rows)


def norm_relu(width: int) -> nn.Sequential:
    return nn.Sequential(RowNorm(width), nn.ReLU(inplace=True))


def dense(in_width: int, out_width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_width, out_width, bias=False), *norm_relu(out_width))


class SparseConv(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(27 * width)
        self.weight = nn.Parameter(torch.empty(27, width, width).uniform_(-bound, bound))
        self.norm = RowNorm(width)

    def forward(self, rows: Tensor, table: NeighbourTable, backend: Backend) -> Tensor:
        return self.norm(submanifold_conv(rows, self.weight, table, backend=backend))


class SparseResidual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = SparseConv(width), SparseConv(width)

    def forward(self, rows: Tensor, table: NeighbourTable, backend: Backend) -> Tensor:
        hidden = self.first(rows, table, backend).relu_()
        return (rows + self.second(hidden, table, backend)).relu_()
