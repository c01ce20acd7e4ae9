"""Operators on groups of k rows. `groups`, int64 [n, k], names the rows of `rows` [N, C] in each."""

import torch
from torch import Tensor

from feast.ops.backend import Backend


def group_rows(rows: Tensor, groups: Tensor, offsets: Tensor, *, backend: Backend) -> Tensor:
    """[n * k, C]: rows[groups[i, j]] + offsets[i]."""
    return (_gathered(rows, groups) + offsets.unsqueeze(1)).flatten(0, 1)


def group_spread(rows: Tensor, centres: Tensor, groups: Tensor, *, backend: Backend) -> Tensor:
    """[n]: the mean over j of the squared distance from rows[groups[i, j]] to rows[centres[i]]."""
    differences = _gathered(rows, groups) - rows.index_select(0, centres).unsqueeze(1)
    return differences.square().sum(dim=2).mean(dim=1)


def group_max(rows: Tensor, k: int, *, backend: Backend) -> Tensor:
    """[n, C]: the maximum of each k consecutive rows."""
    return rows.unflatten(0, (-1, k)).max(dim=1).values


def neighbour_max(rows: Tensor, groups: Tensor, *, backend: Backend) -> Tensor:
    return _gathered(rows, groups).max(dim=1).values


def _gathered(rows: Tensor, groups: Tensor) -> Tensor:
    return rows.index_select(0, groups.flatten()).unflatten(0, groups.shape)
