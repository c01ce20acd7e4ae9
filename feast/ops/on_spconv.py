"""Submanifold convolution by spconv's masked implicit matrix product, fed from our table."""

from dataclasses import dataclass

import numpy as np
import torch
from spconv.pytorch import functional
from torch import Tensor

from feast.ops import reference
from feast.ops.neighbours import derive

_ALL_TAPS = np.array([0xFFFFFFFF], np.uint32)


@dataclass(frozen=True)
class SpconvIndices:
    """What spconv's `get_indice_pairs_implicit_gemm` returns for a submanifold layer."""

    sources: Tensor  # [27, N] the input row of each tap and output row, or -1
    targets: Tensor  # [27, N] the output row of each tap and input row, or -1
    masks: Tensor  # [N, 1] ascending; bit k is set if the row has tap k
    rows: Tensor  # [N] whose masks those are


def spconv_indices(table: Tensor) -> SpconvIndices:
    bits = torch.arange(27, dtype=torch.int32, device=table.device)
    masks, rows = ((table >= 0).int() << bits).sum(1, dtype=torch.int32).sort(stable=True)
    # A new tensor, since `contiguous` would keep a single row's odd strides.
    sources = table.new_empty(27, len(table)).copy_(table.T)
    return SpconvIndices(sources, sources.flip(0), masks.unsqueeze(1), rows.int())


def can_convolve(size: int, weight: Tensor) -> bool:
    """spconv refuses an empty tensor, and counts a tensor's bytes in 32 bits."""
    return 0 < 4 * size * max(weight.shape) < 2**31 - 1


def submanifold_conv(features: Tensor, weight: Tensor, table: Tensor) -> Tensor:
    """Always in float32: spconv has no bfloat16, and float16 gradients vanish without a scaled loss."""
    with torch.autocast(features.device.type, enabled=False):  # under which spconv casts to float16
        if not can_convolve(len(features), weight):
            return reference.submanifold_conv(features.float(), weight.float(), table)
        indices = derive(spconv_indices, table)
        filters = weight.float().permute(2, 0, 1).contiguous().unflatten(1, (3, 3, 3))
        return functional.implicit_gemm(
            *(features.float().contiguous(), filters, indices.sources, indices.targets),
            *([indices.masks], [], [indices.rows], []),  # a submanifold layer has no backward masks
            len(features),
            [_ALL_TAPS],
            True,  # is_train: keep what backward needs
            True,  # is_subm
        )
