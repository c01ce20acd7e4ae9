"""The route of a FEAST block: cached orders, and the order by feature."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from feast.data.batch import Level
from feast.models.layers import full_precision
from feast.models.mamba import Route


def feature_order(rows: Tensor) -> Tensor:
    """One cloud's rows by ascending cosine similarity to their mean."""
    with full_precision(rows):  # bfloat16 would tie most rows
        rows = rows.float()
        return torch.argsort(rows @ rows.mean(dim=0) / rows.norm(dim=1).clamp_min(1e-12), stable=True)


@torch.no_grad()
def plan_route(rows: Tensor, level: Level, orders: Sequence[str]) -> Route:
    bounds = list(accumulate(level.sizes, initial=0))
    legs = [
        start + feature_order(rows[start : start + size])
        if name == "feature"
        else level.orders[name][start : start + size]
        for start, size in zip(bounds, level.sizes, strict=False)
        for name in orders
    ]
    return Route(torch.cat(legs), torch.tensor(bounds) * len(orders), len(orders))
