"""Subclasses that take the place of plain layers in a network that is already built."""

from torch import Tensor, nn
from torch.nn import functional

from feast.ops.layers import linear, rms_norm, suits_labelling_kernels
from feast.ops.on_numba.elementwise import batch_norm


class Linear(nn.Linear):
    """On many narrow float32 rows, our CPU kernel is faster than PyTorch's."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class BatchNorm1d(nn.BatchNorm1d):
    """A tiny cloud can shrink to a single row. PyTorch refuses it; here it gets the running statistics."""

    def forward(self, input: Tensor) -> Tensor:
        if self.running_mean is None or self.running_var is None:
            return super().forward(input)
        if self.training and input.numel() > self.num_features:
            return super().forward(input)
        if (
            self.affine
            and suits_labelling_kernels(input, self.weight)
            and input.shape[1] == self.num_features
        ):
            scale = self.weight * (self.running_var + self.eps).rsqrt()
            return batch_norm(input, self.running_mean, scale, self.bias)
        return functional.batch_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )


class RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        return (
            rms_norm(x, self.weight, self.eps) if self.elementwise_affine and self.eps else super().forward(x)
        )


_SWAPS: dict[type, type] = {nn.Linear: Linear, nn.BatchNorm1d: BatchNorm1d, nn.RMSNorm: RMSNorm}


def swap_layers(network: nn.Module) -> nn.Module:
    """In place. Only a layer's class changes, so it keeps its name, tensors and hooks."""
    for module in network.modules():
        module.__class__ = _SWAPS.get(type(module), type(module))
    return network
