"""What a network without a point encoder reads."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from feast.data.batch import Batch


class VoxelInputs(nn.Module):
    """Rows [V, width] of the finest level: the means of some of its points' coordinates and features."""

    def __init__(
        self, position: Collection[str], features: Sequence[str], unread: Collection[str] = ()
    ) -> None:
        super().__init__()
        self.axes = [axis for axis, name in enumerate("xyz") if name in position]
        self.columns = [column for column, name in enumerate(features) if name not in unread]
        self.width = max(len(self.axes) + len(self.columns), 1)

    def forward(self, batch: Batch) -> Tensor:
        """With nothing to read, each voxel has a one, from which convolutions can still tell shapes."""
        read = [batch.xyz[:, axis] for axis in self.axes] + [batch.features[:, one] for one in self.columns]
        points = torch.stack(read, dim=1) if read else torch.ones_like(batch.xyz[:, :1])
        # In float64, the order in which a GPU adds up a voxel's points does not reach the result's bits.
        counted = functional.pad(points.double(), (0, 1), value=1)
        sums = counted.new_zeros(len(batch.levels[0]), self.width + 1)
        sums.index_add_(0, batch.point_to_voxel, counted)
        return (sums[:, :-1] / sums[:, -1:]).to(points.dtype)
