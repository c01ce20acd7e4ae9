"""The slope of the Lovász extension of 1 - IoU at each point's error."""

import torch
from torch import Tensor
from torch.nn import functional

from feast.ops.layers import suits_kernels
from feast.ops.on_numba import lovasz as on_numba


def lovasz_slopes(errors: Tensor, truth: Tensor) -> Tensor:
    """All are [classes, N], and no error is negative. Of equal errors the first ranks first."""
    if suits_kernels(errors):
        return on_numba.lovasz_slopes(errors, truth)
    order = errors.detach().argsort(dim=1, descending=True, stable=True)
    hits = truth.gather(1, order).cumsum(dim=1).double()
    total, taken = hits[:, -1:], torch.arange(1, truth.shape[1] + 1, device=truth.device)
    jaccard = taken / (total + taken - hits)
    slopes = torch.diff(functional.pad(jaccard, (1, 0)), dim=1).to(errors.dtype)
    return torch.empty_like(slopes).scatter_(1, order, slopes)
