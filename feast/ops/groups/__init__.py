"""Operators on neighbourhoods. `groups`, int64 [n, k], names k rows of `rows` [N, C] for each of n points."""

import torch
from torch import Tensor

from feast.ops.backend import Backend, Requested
from feast.ops.checks import backend_for, check_indices, check_shapes


def group_rows(rows: Tensor, groups: Tensor, offsets: Tensor, *, backend: Requested | None = None) -> Tensor:
    """[n * k, C]: rows[groups[i, j]] + offsets[i]."""
    backend = backend_for(backend, rows)
    _check(rows, groups, backend, offsets=(offsets, "n C"))
    if backend == "numba":
        from feast.ops.groups import on_numba

        return on_numba.group_rows(rows, groups, offsets)
    return (_gathered(rows, groups) + offsets.unsqueeze(1)).flatten(0, 1)


def group_spread(
    rows: Tensor, groups: Tensor, centres: Tensor, *, backend: Requested | None = None
) -> Tensor:
    """[n, C]: the mean over j of (rows[groups[i, j]] - centres[i]) ** 2."""
    backend = backend_for(backend, rows)
    _check(rows, groups, backend, centres=(centres, "n C"))
    if backend == "numba":
        from feast.ops.groups import on_numba

        return on_numba.group_spread(rows, groups, centres)
    if backend == "triton":
        from feast.ops.groups.on_triton import GroupSpread

        rows, centres = rows.float().contiguous(), centres.float().contiguous()
        return GroupSpread.apply(rows, groups.contiguous(), centres)
    return (_gathered(rows, groups) - centres.unsqueeze(1)).square().mean(dim=1)


def group_max(rows: Tensor, groups: Tensor, *, backend: Requested | None = None) -> Tensor:
    """[n, C]: the maximum over j of rows[groups[i, j]]. The first of equals gets the gradient."""
    backend = backend_for(backend, rows)
    _check(rows, groups, backend)
    if backend == "numba":
        from feast.ops.groups import on_numba

        return on_numba.group_max(rows, groups)
    return _gathered(rows, groups).max(dim=1).values


def run_max(rows: Tensor, k: int, *, backend: Requested | None = None) -> Tensor:
    """[n, C]: the maximum of each k consecutive rows, as `group_rows` lays them out."""
    backend = backend_for(backend, rows)
    if backend == "numba":
        return group_max(rows, torch.arange(len(rows)).view(-1, k), backend=backend)
    return rows.unflatten(0, (-1, k)).max(dim=1).values


def _check(rows: Tensor, groups: Tensor, backend: Backend, **others: tuple[Tensor, str]) -> None:
    if not check_shapes(backend, rows=(rows, "N C"), groups=(groups, "n k"), **others)["k"]:
        raise ValueError("groups must have at least one column")
    if backend in ("numba", "triton"):  # PyTorch checks its own indices
        check_indices("groups", groups, torch.int64, range(len(rows)))


def _gathered(rows: Tensor, groups: Tensor) -> Tensor:
    return rows.index_select(0, groups.flatten()).unflatten(0, groups.shape)
