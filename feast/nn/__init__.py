"""Layers over rows [N, channels] of packed clouds, for the built-in networks and for your own."""

from feast.nn.layers import SparseConv, SparseResidual, dense
from feast.nn.mamba import BidirectionalMamba, MambaBlock
from feast.nn.recomputation import recomputable
from feast.nn.swapping import swap_layers
from feast.nn.unet import MambaUNet
from feast.ops.layers import gather_rows, max_rows, mean_rows

__all__ = [
    "BidirectionalMamba",
    "MambaBlock",
    "MambaUNet",
    "SparseConv",
    "SparseResidual",
    "dense",
    "gather_rows",
    "max_rows",
    "mean_rows",
    "recomputable",
    "swap_layers",
]
