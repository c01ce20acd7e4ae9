"""Linear layers that label on a CPU through PyTorch's oneDNN.

They are half of the network's work, and PyTorch's default, MKL, has half of that speed on AMD's CPUs.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_NARROWEST = 64  # narrower layers take little time, and stay plain so that other kernels can serve them
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()


def _suits_onednn(rows: Tensor) -> bool:
    plain = rows.is_cpu and rows.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    recorded = torch.is_grad_enabled() or torch.compiler.is_compiling()
    return _HAS_ONEDNN and plain and not recorded


class WideLinear(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        if _suits_onednn(rows):
            return torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, "none", [], "")
        return super().forward(rows)


class LinearGelu(nn.Linear):
    """In one pass, since these rows are the network's widest."""

    def forward(self, rows: Tensor) -> Tensor:
        if _suits_onednn(rows):
            return torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, "gelu", [], "none")
        return functional.gelu(super().forward(rows))


def linear_layer(in_width: int, out_width: int) -> nn.Linear:
    return (WideLinear if min(in_width, out_width) >= _NARROWEST else nn.Linear)(in_width, out_width)
