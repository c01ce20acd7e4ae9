"""The sequence in which a Mamba block scans voxels: cached orders, and the order by feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from feast.data.batch import Level
from feast.nn.layers import full_precision
from preprocess.errors import InputError


@dataclass(frozen=True)
class ScanOrder:
    """Each cloud's orders end to end, and then the next cloud's."""

    rows: Tensor  # [visits * N]
    offsets: Tensor  # [clouds + 1] on the CPU
    visits: int


def feature_order(rows: Tensor) -> Tensor:
    """One cloud's rows by ascending cosine similarity to their mean."""
    with full_precision(rows):  # bfloat16 would tie most rows
        rows = rows.float()
        return torch.argsort(rows @ rows.mean(dim=0) / rows.norm(dim=1).clamp_min(1e-12), stable=True)


@torch.no_grad()
def scan_order(rows: Tensor, level: Level, orders: Sequence[str]) -> ScanOrder:
    if absent := set(orders) - {"feature", *level.orders}:
        raise InputError(
            f"the batch has no order {absent.pop()!r}. Ask for it in model.orders or in a model's `inputs`."
        )
    bounds = list(accumulate(level.sizes, initial=0))
    legs = [
        start + feature_order(rows[start : start + size])
        if name == "feature"
        else level.orders[name][start : start + size]
        for start, size in zip(bounds, level.sizes, strict=False)
        for name in orders
    ]
    return ScanOrder(torch.cat(legs), torch.tensor(bounds) * len(orders), len(orders))
