"""Convolutions that see a voxel as one of the eight octants of its parent, so that they need no new table."""

import math

import torch
from torch import Tensor, nn

from feast.data.batch import Level
from feast.nn import gather_rows
from feast.ops.sparse_conv import submanifold_conv

OCTANTS = 8


def octant_slots(fine: Level, coarse: Level) -> Tensor:
    """For each fine voxel, 8 times its parent's row plus its octant, in which x is the highest bit."""
    x, y, z = (fine.cells & 1).unbind(1)
    return OCTANTS * coarse.from_finer + 4 * x + 2 * y + z


def to_octants(rows: Tensor, fine: Level, coarse: Level) -> Tensor:
    """Fine rows [F, C] as coarse rows [V, 8 C]: the children side by side, and zeros for the absent."""
    children = torch.full((OCTANTS * len(coarse),), -1, device=rows.device)
    children.scatter_(0, octant_slots(fine, coarse), torch.arange(len(fine), device=rows.device))
    return gather_rows(rows, children).reshape(len(coarse), -1)


def from_octants(rows: Tensor, fine: Level, coarse: Level) -> Tensor:
    """Coarse rows [V, 8 C] as fine rows [F, C]: each child takes its own part."""
    return gather_rows(rows.reshape(OCTANTS * len(coarse), -1), octant_slots(fine, coarse))


class WideConv(nn.Module):
    """A submanifold 5x5x5 convolution for narrow rows. Tap (dx+2)*25 + (dy+2)*5 + (dz+2) reads that step.

    Voxels within two steps of each other have adjacent parents. So this is a 3x3x3 convolution of the next
    level, from the eight octants of a voxel's neighbours to its own eight.
    """

    taps: Tensor

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(125 * in_width)
        self.weight = nn.Parameter(torch.empty(125, in_width, out_width).uniform_(-bound, bound))
        self.register_buffer("taps", _taps_between_octants(), persistent=False)

    def forward(self, rows: Tensor, fine: Level, coarse: Level) -> Tensor:
        blocks = gather_rows(self.weight.flatten(1), self.taps).unflatten(3, self.weight.shape[1:])
        weight = blocks.transpose(2, 3).flatten(3, 4).flatten(1, 2)  # [27, 8 Cin, 8 Cout]
        convolved = submanifold_conv(to_octants(rows, fine, coarse), weight, coarse.neighbours)
        return from_octants(convolved, fine, coarse)


def _taps_between_octants() -> Tensor:
    """[27, 8, 8] by the parents' tap, the octant read and the octant written: the 5x5x5 tap, or -1."""
    parent_steps = torch.cartesian_prod(*[torch.arange(-1, 2)] * 3)
    octants = torch.cartesian_prod(*[torch.arange(2)] * 3)
    steps = 2 * parent_steps[:, None, None] + octants[:, None] - octants
    taps = ((steps + 2) * torch.tensor([25, 5, 1])).sum(dim=3)
    return torch.where(steps.abs().amax(dim=3) <= 2, taps, -1)
