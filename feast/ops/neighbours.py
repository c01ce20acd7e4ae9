"""A table of neighbours, and what the back ends derive from it."""

from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from feast.ops.checks import check_indices, check_shapes
from preprocess.geometry.adjacency import CENTRE, TAPS, descend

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


def finer_table(cells: Tensor, parents: Tensor, coarse_table: Tensor) -> Tensor:
    """The table of voxels [N, 3], from their parents' rows in the next level's. It never waits for a GPU."""
    if cells.is_cpu:
        return torch.from_numpy(descend(*(one.numpy().ravel() for one in (cells, parents, coarse_table))))
    return descend_in_torch(cells, parents, coarse_table)


def descend_in_torch(cells: Tensor, parents: Tensor, coarse_table: Tensor) -> Tensor:
    # For each axis and step, in halves of the parent: -1 and 2 lie in its neighbours.
    reached = (cells & 1)[:, :, None] + torch.arange(-1, 2, device=cells.device)
    taps, octants = _by_tap((reached >> 1) + 1, 3), _by_tap(reached & 1, 2)
    children = cells.new_full((8 * (len(coarse_table) + 1),), -1)  # the first eight answer for parent -1
    rows = torch.arange(len(cells), dtype=torch.int32, device=cells.device)
    children.scatter_(0, 8 * (parents + 1) + octants[:, CENTRE], rows)
    return children.take(8 * (coarse_table.take(TAPS * parents[:, None] + taps) + 1) + octants)


def _by_tap(digits: Tensor, base: int) -> Tensor:
    """[N, 27] numbers of three digits, from [N, axis, step]."""
    x, y, z = digits.unbind(1)
    return ((x[:, :, None, None] * base + y[:, None, :, None]) * base + z[:, None, None]).flatten(1)


def _place(table: Tensor) -> tuple[object, ...]:
    return table.device, table.data_ptr(), table.shape, table.dtype
