"""Operators on neighbourhoods. `groups`, int64 [n, k], names k rows of `rows` [N, C] for each of n points."""

import torch
from torch import Tensor

from feast.ops import library
from feast.ops.backend import Requested, backend_for
from feast.ops.layers import gather_rows


def group_rows(rows: Tensor, groups: Tensor, shifts: Tensor) -> Tensor:
    """[n * k, C]: rows[groups[i, j]] + shifts[i]."""
    return (gather_rows(rows, groups) + shifts.unsqueeze(1)).flatten(0, 1)


def group_spread(
    rows: Tensor, groups: Tensor, centres: Tensor, *, backend: Requested | None = None
) -> Tensor:
    """[n, C]: the mean over j of (rows[groups[i, j]] - centres[i]) ** 2."""
    return library.group_spread(rows, groups, centres, backend=backend_for(backend, rows))


def group_max(rows: Tensor, groups: Tensor, *, backend: Requested | None = None) -> Tensor:
    """[n, C]: the maximum over j of rows[groups[i, j]]. The first of equals gets the gradient."""
    return library.group_max(rows, groups, backend=backend_for(backend, rows))


def run_max(rows: Tensor, k: int, *, backend: Requested | None = None) -> Tensor:
    """[n, C]: the maximum of each k consecutive rows, as `group_rows` lays them out."""
    if backend_for(backend, rows) == "numba":
        return group_max(rows, torch.arange(len(rows)).view(-1, k), backend="numba")
    return rows.unflatten(0, (-1, k)).max(dim=1).values
