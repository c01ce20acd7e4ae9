"""What a network reads of the points' places, and what one without a point encoder reads."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from feast.data.batch import Batch


def places(xyz: Tensor, position: Collection[str], distance: bool) -> list[Tensor]:
    """Columns [N, 1]: the named coordinates, and perhaps the distance from the vertical axis."""
    named = [xyz[:, axis, None] for axis, name in enumerate("xyz") if name in position]
    return [*named, xyz[:, :2].norm(dim=1, keepdim=True)] if distance else named


class VoxelInputs(nn.Module):
    """Rows [V, width] of the finest level: the means of some of its points' places and features.

    `added` counts the batch's columns that follow the named `features`.
    """

    def __init__(
        self,
        position: Collection[str],
        features: Sequence[str],
        unread: Collection[str] = (),
        *,
        distance: bool = False,
        added: int = 0,
    ) -> None:
        super().__init__()
        self.position, self.distance = position, distance
        self.columns = [column for column, name in enumerate(features) if name not in unread]
        self.columns += range(len(features), len(features) + added)
        self.width = max(len(set(position)) + distance + len(self.columns), 1)

    def forward(self, batch: Batch) -> Tensor:
        """With nothing to read, each voxel has a one, from which convolutions can still tell shapes."""
        read = places(batch.xyz, self.position, self.distance)
        read += [batch.features[:, one, None] for one in self.columns]
        points = torch.cat(read, dim=1) if read else torch.ones_like(batch.xyz[:, :1])
        # In float64, the order in which a GPU adds up a voxel's points does not reach the result's bits.
        counted = functional.pad(points.double(), (0, 1), value=1)
        sums = counted.new_zeros(len(batch.levels[0]), self.width + 1)
        sums.index_add_(0, batch.point_to_voxel, counted)
        return (sums[:, :-1] / sums[:, -1:]).to(points.dtype)
