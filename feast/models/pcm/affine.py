"""The geometric affine module and the pooling of each neighbourhood (Eq. 1-3)."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from feast.models.pcm.batch import PointLevel
from feast.models.pcm.clouds import cloud_mean, to_rows
from feast.nn.layers import full_precision
from feast.ops.groups import group_rows, group_spread, run_max
from feast.ops.layers import linear, suits_kernels
from feast.ops.on_numba.linear import WIDEST
from feast.ops.on_numba.pooling import pooled
from feast.ops.simd.vector import LANES

_EPSILON = 1e-5


class Residual(nn.Module):
    """x + BN(linear(CBR(x))). The closing ReLU is the caller's, since it is cheaper after a maximum."""

    def __init__(self, width: int, *, bias: bool) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.Linear(width, width, bias=bias),
            nn.BatchNorm1d(width),
            nn.ReLU(inplace=True),
            nn.Linear(width, width, bias=bias),
            nn.BatchNorm1d(width),
        )

    def forward(self, rows: Tensor) -> Tensor:
        return self.branch(rows).add_(rows)


class GeometricAffine(nn.Module):
    """linear([alpha * (f_j - f_i) / sigma + beta, h_i]) for each neighbour j of each kept point i.

    Here f is [h, xyz]. Sigma is one number a cloud, so the linear layer can run once a point, before the
    neighbours are gathered.
    """

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(in_width + 3))
        self.beta = nn.Parameter(torch.zeros(in_width + 3))
        self.linear = nn.Linear(2 * in_width + 3, out_width, bias=False)

    def forward(self, rows: Tensor, xyz: Tensor, sizes: Sequence[int], level: PointLevel) -> Tensor:
        """[n * k, out_width], from the rows, coordinates and cloud sizes of the level below."""
        projected, centres = self.terms(rows, xyz, sizes, level)
        return group_rows(projected, level.groups, centres)

    def terms(
        self, rows: Tensor, xyz: Tensor, sizes: Sequence[int], level: PointLevel
    ) -> tuple[Tensor, Tensor]:
        """What each point adds as a neighbour, and what each kept point adds as a centre."""
        relative, own = self.linear.weight.split([len(self.alpha), rows.shape[1]], dim=1)
        # Differences of products need full precision, and lose the least of it around the cloud's mean.
        with full_precision(rows):
            rows = rows.to(xyz.dtype)
            joined = torch.cat([rows, xyz], dim=1)
            joined = joined - to_rows(cloud_mean(joined.detach(), sizes), sizes)
            spread = group_spread(joined, level.groups, joined.index_select(0, level.sampled))
            variance = cloud_mean(spread.mean(dim=1, keepdim=True), level.sizes)
            # Without any difference there is nothing to scale, and the root has no gradient.
            scale = (variance > 0) / (variance.clamp_min(_EPSILON**4).sqrt() + _EPSILON)
            projected = linear(joined, relative * self.alpha) * to_rows(scale, sizes)
            centres = linear(rows.index_select(0, level.sampled), own, relative @ self.beta)
        return projected, centres - projected.index_select(0, level.sampled)


class LocalPooling(nn.Module):
    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.affine = GeometricAffine(in_width, out_width)
        self.norm = nn.BatchNorm1d(out_width)
        self.residual = Residual(out_width, bias=False)

    def forward(self, rows: Tensor, xyz: Tensor, sizes: Sequence[int], level: PointLevel) -> Tensor:
        first, middle, _, second, last = cast(Sequence[Any], self.residual.branch)
        norms = [self.norm, middle, last]
        if _suits_one_kernel(rows, level.groups, norms):
            projected, centres = self.affine.terms(rows, xyz, sizes, level)
            return pooled(projected, level.groups, centres, [first.weight, second.weight], norms).relu()
        pairs = self.residual(self.norm(self.affine(rows, xyz, sizes, level)).relu_())
        return run_max(pairs, level.groups.shape[1]).relu()


def _suits_one_kernel(rows: Tensor, groups: Tensor, norms: Sequence[nn.Module]) -> bool:
    """Whether the CPU may compute the pooling as a whole, without calling its layers."""
    return suits_kernels(rows) and all(
        isinstance(norm, nn.BatchNorm1d)
        and norm.num_features in range(LANES, WIDEST + 1, LANES)
        and (bool(norm.momentum) and groups.numel() > 1 if norm.training else not torch.is_grad_enabled())
        for norm in norms
    )
