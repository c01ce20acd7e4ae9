"""A table of neighbours, and what the back ends derive from it."""

from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from feast.ops.checks import check_indices, check_shapes

# A registered operator takes only tensors, so a back end finds the NeighbourTable by its tensor's memory.
_living: WeakValueDictionary[tuple[object, ...], "NeighbourTable"] = WeakValueDictionary()


class NeighbourTable:
    """int32 [N, 27]: the row of the voxel at (dx, dy, dz), or -1, in column (dx+1)*9 + (dy+1)*3 + (dz+1).

    It must be symmetric (table[i, k] = j exactly when table[j, 26 - k] = i) and must not change. Share one
    instance among the convolutions of a level, since it keeps what they derive from it.
    """

    def __init__(self, table: Tensor) -> None:
        self.table = table.contiguous()
        self.derived: dict[Callable[[Tensor], Any], Any] = {}
        self.register()

    def register(self) -> None:
        """Check the table, and make this the instance that `derive` finds."""
        if not torch.compiler.is_compiling() and _living.get(_place(self.table)) is not self:
            check_shapes({"table": self.table}, {"table": "N 27"})
            check_indices("table", self.table, torch.int32, range(-1, len(self.table)))
            _living[_place(self.table)] = self


def derive[Derived](make: Callable[[Tensor], Derived], table: Tensor) -> Derived:
    """make(table), computed once for as long as a NeighbourTable of that table lives."""
    neighbours = _living.get(_place(table)) or NeighbourTable(table)
    if make not in neighbours.derived:
        neighbours.derived[make] = make(neighbours.table)
    return neighbours.derived[make]


def _place(table: Tensor) -> tuple[object, ...]:
    return table.device, table.data_ptr(), table.shape, table.dtype
