"""Submanifold convolution computed by spconv, and the table of neighbours that matches it."""

from itertools import product

import spconv.pytorch as spconv
import torch
from spconv.core import ConvAlgo

# Its CPU backward pass asks for a CUDA stream that it never uses.
spconv.ops.get_current_stream = lambda: 0


def neighbour_table(cells):
    """[N, 27] for distinct, non-negative integer cells [N, 3]."""
    side = int(cells.max()) + 3
    strides = torch.tensor([side * side, side, 1])
    keys = ((cells.long() + 1) * strides).sum(1)
    ascending, rows = keys.sort()
    wanted = keys[:, None] + (torch.tensor(list(product((-1, 0, 1), repeat=3))) * strides).sum(1)
    found = torch.searchsorted(ascending, wanted).clamp(max=len(keys) - 1)
    return torch.where(ascending[found] == wanted, rows[found], -1).int()


class SpconvConvolution:
    """Builds its pair lists in the first call and reuses them, as a network does."""

    def __init__(self, cells, inputs, outputs):
        self.layer = spconv.SubMConv3d(
            inputs, outputs, 3, bias=False, indice_key="level", algo=ConvAlgo.Native
        )
        self.indices = torch.nn.functional.pad(cells.int(), (1, 0))
        self.extent = (cells.amax(0) + 1).tolist()
        self.pairs = {}

    def __call__(self, features, weight):
        sparse = spconv.SparseConvTensor(features, self.indices, self.extent, 1, indice_dict=self.pairs)
        kernel = weight.permute(2, 0, 1).unflatten(1, (3, 3, 3)).contiguous()
        output = torch.func.functional_call(self.layer, {"weight": kernel}, (sparse,))
        self.pairs = output.indice_dict
        return output.features
