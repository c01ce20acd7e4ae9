"""Subclasses that take the place of plain layers in a network that is already built."""

from torch import Tensor, nn
from torch.nn import functional

from feast.ops.layers import linear


class Linear(nn.Linear):
    """On many narrow float32 rows, our CPU kernel is faster than PyTorch's."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class BatchNorm1d(nn.BatchNorm1d):
    """A tiny cloud can shrink to a single row. PyTorch refuses it; here it gets the running statistics."""

    def forward(self, input: Tensor) -> Tensor:
        if input.numel() > self.num_features or not self.track_running_stats:
            return super().forward(input)
        return functional.batch_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )


_SWAPS: dict[type, type] = {nn.Linear: Linear, nn.BatchNorm1d: BatchNorm1d}


def swap_layers(network: nn.Module) -> nn.Module:
    """In place. Only a layer's class changes, so it keeps its name, tensors and hooks."""
    for module in network.modules():
        module.__class__ = _SWAPS.get(type(module), type(module))
    return network
