"""Orthogonal fusion: the paper's Eq. 6-10."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_PENALISED_VOXELS = 8192  # an even sample of this many estimates the mean penalty well enough


def _projection(in_width: int, out_width: int) -> nn.Sequential:
    # Ends in a linear layer: non-negative features could be orthogonal only by switching each other off.
    return nn.Sequential(
        nn.Linear(in_width, out_width), nn.ReLU(inplace=True), nn.Linear(out_width, out_width)
    )


class OrthogonalFusion(nn.Module):
    """Voxel and range features go to D each, points to 2D. Without a range image, voxels go to 2D."""

    def __init__(self, width: int, fused_width: int, *, with_range: bool) -> None:
        super().__init__()
        widths = [fused_width, fused_width] if with_range else [2 * fused_width]
        self.projections = nn.ModuleList(_projection(width, out) for out in [*widths, 2 * fused_width])

    def forward(self, sources: list[Tensor]) -> Tensor:
        """[V, 4D] from the voxel, range (if any) and point features of each voxel."""
        return torch.cat(self._project(sources), dim=1)

    def cosines(self, sources: list[Tensor]) -> dict[str, Tensor]:
        """Of a sample of voxels. Their gradients reach the projection layers only."""
        step = -(-len(sources[0]) // _PENALISED_VOXELS)
        *others, points = (
            rows.float() for rows in self._project([rows[::step].detach() for rows in sources])
        )
        cosines = (
            {"cosine_range": functional.cosine_similarity(others[0], others[1])} if len(others) == 2 else {}
        )
        return cosines | {"cosine_points": functional.cosine_similarity(torch.cat(others, dim=1), points)}

    def _project(self, sources: list[Tensor]) -> list[Tensor]:
        return [project(rows) for project, rows in zip(self.projections, sources, strict=True)]
