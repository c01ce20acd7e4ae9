"""Camera regions and "items" (voxels or range cells) enhancing each other: the paper's Eq. 1-5."""

import torch
from torch import Tensor, nn

from feast.data.batch import Pairing
from feast.nn import gather_rows, mean_rows

_OWN_REGION = 4


class SlotAttention(nn.Module):
    """Each row attends to its own few slots of a source, with one query or with a query for each slot."""

    def __init__(self, width: int, queries: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, queries * width)
        self.key = nn.Linear(width, width, bias=False)
        self.value, self.out = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.queries = queries

    def forward(self, rows: Tensor, source: Tensor, slots: Tensor) -> Tensor:
        width = rows.shape[1]
        around = gather_rows(source, slots)
        # Both projections are linear: q·(Kx) = (qK)·x and Σ a·Vx = V Σ a·x, so neither touches each slot.
        queries = self.query(rows).unflatten(1, (self.queries, width)) @ (self.key.weight * width**-0.5)
        weights = (queries * around).sum(dim=2).masked_fill(slots < 0, -torch.inf).softmax(dim=1)
        return self.out(self.value((weights.unsqueeze(2) * around).sum(dim=1)))


class BidirectionalEnhancement(nn.Module):
    def __init__(self, width: int, slots: int) -> None:
        super().__init__()
        self.from_items, self.from_regions = SlotAttention(width, slots), SlotAttention(width, 1)
        # At the items' own scale, or training drowns the colour before it learns to use it.
        self.norm = nn.LayerNorm(width)

    def forward(self, items: Tensor, regions: Tensor, pairing: Pairing) -> Tensor:
        """What to add to each item: the mean over the cameras that see it, and zero if none does."""
        learnt = self.from_items(gather_rows(regions, pairing.regions), items, pairing.slots)
        enhanced = regions.index_add(0, pairing.regions, learnt.to(regions.dtype))
        returned = self.from_regions(gather_rows(items, pairing.items), enhanced, pairing.windows)
        return mean_rows(self.norm(returned), pairing.items, len(items))


class RegionLookup(nn.Module):
    """The ablation: an item adds the region under it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.out = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))

    def forward(self, items: Tensor, regions: Tensor, pairing: Pairing) -> Tensor:
        own = gather_rows(regions, pairing.windows[:, _OWN_REGION])
        return mean_rows(self.out(own), pairing.items, len(items))
