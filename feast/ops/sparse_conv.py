"""Submanifold 3x3x3 convolution on a cached table of neighbours."""

from torch import Tensor

from feast.ops import reference
from feast.ops.backend import Backend


class NeighbourTable:
    def __init__(self, table: Tensor) -> None:
        self.table = table


def submanifold_conv(
    features: Tensor, weight: Tensor, neighbours: NeighbourTable, *, backend: Backend
) -> Tensor:
    return reference.submanifold_conv(features, weight, neighbours.table)
