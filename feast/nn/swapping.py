"""Subclasses that take the place of plain layers in a network that is already built."""

from torch import Tensor, nn
from torch.nn import functional

from feast.ops.layers import linear, rms_norm, suits_labelling_kernels
from feast.ops.on_numba.elementwise import batch_norm, rectify
from feast.ops.simd.vector import LANES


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
        if terms := self.kernel_terms(input):
            return batch_norm(input, *terms)
        return functional.batch_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )

    def kernel_terms(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
        """The running mean, the scale and the bias, if the kernels can take these rows."""
        if self.running_mean is None or self.running_var is None or not self.affine:
            return None
        if not suits_labelling_kernels(rows, self.weight) or rows.shape[1] != self.num_features:
            return None
        return self.running_mean, self.weight * (self.running_var + self.eps).rsqrt(), self.bias


def rectified(norm: nn.Module, rows: Tensor, residual: Tensor | None = None) -> Tensor:
    """relu(norm(rows) + residual). In labelling it is one pass, which overwrites `rows`.

    That costs what the ReLU alone would if the norm were folded into the weights, and rounds as before.
    """
    if isinstance(norm, BatchNorm1d) and not norm.training and (terms := norm.kernel_terms(rows)):
        fits = residual is None or (residual.shape, residual.dtype) == (rows.shape, rows.dtype)
        if fits and rows.is_contiguous() and rows.shape[1] % LANES == 0:
            return rectify(rows, *terms, residual)
    rows = norm(rows)
    return (rows if residual is None else rows.add_(residual)).relu_()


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
