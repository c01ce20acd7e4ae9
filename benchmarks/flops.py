"""Operations in a forward pass of FEAST-Mamba: two for each multiply-add, and nothing for the rest."""

from typing import Any
from unittest.mock import patch

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from feast.data.batch import Clouds
from feast.nn.layers import SparseConv
from feast.nn.mamba import BidirectionalMamba

_PRODUCTS_PER_STATE = 3  # the decay, B and C


@torch.no_grad()
def count_flops(model: nn.Module, batch: Clouds) -> int:
    """PyTorch counts matrix products and 2D convolutions. The kernels that it cannot see are added."""
    unseen = []

    def count(module: nn.Module, inputs: tuple[Any, ...]) -> None:
        if isinstance(module, SparseConv):
            unseen.append(int((inputs[1].adjacent >= 0).sum()) * module.weight[0].numel())
        elif isinstance(module, BidirectionalMamba):
            weights = module.ahead.weights()
            layers = sum(layer.numel() for layer in (weights.conv_weight, weights.x_proj, weights.dt_proj))
            unseen.append(2 * len(inputs[1].rows) * (layers + _PRODUCTS_PER_STATE * weights.A.numel()))

    with (
        nn.modules.module.register_module_forward_pre_hook(count),
        patch("feast.ops.layers.suits_kernels", lambda *_: False),
        FlopCounterMode(display=False) as counter,
    ):
        model(batch)
    return counter.get_total_flops() + 2 * sum(unseen)
