"""Submanifold convolution as PyTorch's dense one, and the table of neighbours that matches it."""

from itertools import product

import torch
from torch.nn import functional


def neighbour_table(cells):
    """[N, 27] for distinct, non-negative integer cells [N, 3]."""
    side = int(cells.max()) + 3
    strides = torch.tensor([side * side, side, 1])
    keys = ((cells.long() + 1) * strides).sum(1)
    ascending, rows = keys.sort()
    wanted = keys[:, None] + (torch.tensor(list(product((-1, 0, 1), repeat=3))) * strides).sum(1)
    found = torch.searchsorted(ascending, wanted).clamp(max=len(keys) - 1)
    return torch.where(ascending[found] == wanted, rows[found], -1).int()


def dense_convolution(cells, features, weight):
    places = tuple(cells.T)
    grid = features.new_zeros(*(cells.amax(0) + 1), features.shape[1]).index_put(places, features)
    kernel = weight.permute(2, 1, 0).unflatten(2, (3, 3, 3))
    return functional.conv3d(grid.movedim(3, 0), kernel, padding=1).movedim(0, 3)[places]
