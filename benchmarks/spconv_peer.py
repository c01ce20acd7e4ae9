"""Submanifold convolution computed by spconv."""

import spconv.pytorch as spconv
import torch
from spconv.core import ConvAlgo

# Its CPU backward pass asks for a CUDA stream that it never uses.
spconv.ops.get_current_stream = lambda: 0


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
