"""The linear layers, which are half of the network's work."""

import torch
from torch import Tensor, nn

_NARROWEST = 128  # below it, moving the rows takes as long as multiplying them
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


class WideLinear(nn.Linear):
    """Labels on a CPU through PyTorch's oneDNN. Its default, MKL, has half of that speed on AMD's CPUs."""

    def forward(self, rows: Tensor) -> Tensor:
        plain = rows.is_cpu and rows.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        recorded = torch.is_grad_enabled() or torch.compiler.is_compiling()
        if _HAS_ONEDNN and plain and not recorded:
            return torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, "none", [], "")
        return super().forward(rows)


def linear_layer(in_width: int, out_width: int) -> nn.Linear:
    return (WideLinear if min(in_width, out_width) >= _NARROWEST else nn.Linear)(in_width, out_width)
