"""Submanifold 3x3x3 convolution on a cached table of neighbours."""

from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from feast.ops import reference
from feast.ops.backend import Requested
from feast.ops.checks import backend_for, check_indices, check_shapes

if TYPE_CHECKING:
    from feast.ops.sparse_conv.on_numba import Pairs
    from feast.ops.sparse_conv.on_spconv import SpconvIndices
    from feast.ops.sparse_conv.triton_plan import ConvPlan


class NeighbourTable:
    """int32 [N, 27]: the row of the voxel at (dx, dy, dz), or -1, in column (dx+1)*9 + (dy+1)*3 + (dz+1).

    It must be symmetric (table[i, k] = j exactly when table[j, 26 - k] = i) and must not change. Share one
    instance among the convolutions of a level, since it keeps what they derive from it.
    """

    def __init__(self, table: Tensor) -> None:
        check_shapes("reference", table=(table, "N 27"))
        check_indices("table", table, torch.int32, range(-1, len(table)))
        self.table = table

    @cached_property
    def pairs(self) -> "Pairs":
        from feast.ops.sparse_conv.on_numba import list_pairs

        return list_pairs(self.table)

    @cached_property
    def triton_plan(self) -> "ConvPlan":
        from feast.ops.sparse_conv.triton_plan import ConvPlan

        return ConvPlan(self.table)

    @cached_property
    def spconv_indices(self) -> "SpconvIndices":
        from feast.ops.sparse_conv.on_spconv import spconv_indices

        return spconv_indices(self.table)


def submanifold_conv(
    features: Tensor, weight: Tensor, neighbours: NeighbourTable, *, backend: Requested | None = None
) -> Tensor:
    """out[i] = sum over k of features[table[i, k]] @ weight[k]: [N, Cin] and [27, Cin, Cout] to [N, Cout]."""
    backend = backend_for(backend, features)
    check_shapes(
        backend,
        table=(neighbours.table, "N 27"),
        features=(features, "N Cin"),
        weight=(weight, "27 Cin Cout"),
    )
    if backend == "numba":
        from feast.ops.sparse_conv.on_numba import SubmanifoldConv

        return SubmanifoldConv.apply(features.float(), weight.float(), neighbours.pairs)
    if backend == "triton" and len(features):
        from feast.ops.sparse_conv import on_triton

        return on_triton.submanifold_conv(features, weight, neighbours.triton_plan)
    if backend == "extensions":
        from feast.ops.sparse_conv import on_spconv

        if on_spconv.can_convolve(len(features), weight):
            return on_spconv.submanifold_conv(features, weight, neighbours.spconv_indices)
    return reference.submanifold_conv(features, weight, neighbours.table)
