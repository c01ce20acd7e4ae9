"""Serialized attention: a voxel attends to its patch, which is a run of consecutive voxels on a curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from feast.nn import gather_rows

HEAD_WIDTH = 16


@dataclass(frozen=True)
class Patches:
    """A level's patches end to end. They never span two clouds."""

    rows: Tensor  # [P] the voxel in each place; a cloud's last two patches may overlap
    places: Tensor  # [V] the place from which each voxel takes its result
    shapes: tuple[tuple[int, int], ...]  # runs of equal patches: how many, and their length


def cut_patches(order: Tensor, sizes: Sequence[int], length: int) -> Patches:
    """A cloud's last patch reaches back to be full. A cloud that cannot fill one is a shorter patch."""
    rows: list[Tensor] = []
    places: list[Tensor] = []
    shapes: list[tuple[int, int]] = []
    start = 0
    for cloud in order.split(list(sizes)):
        # Without a branch on the size, so that one traced graph serves every cloud.
        size, own_length = len(cloud), cast(int, torch.sym_min(length, len(cloud)))
        count = (size + own_length - 1) // own_length
        steps = torch.arange(count * own_length, device=order.device)
        in_last, overlap = steps >= (count - 1) * own_length, len(steps) - size
        rows.append(cloud[torch.where(in_last, steps - overlap, steps)])
        places.append(start + torch.where(in_last, steps + overlap, steps).narrow(0, 0, size))
        start += len(steps)
        if shapes and shapes[-1][1] == own_length:
            count += shapes.pop()[0]
        shapes.append((count, own_length))
    by_voxel = torch.empty_like(order).scatter_(0, order, torch.cat(places))
    return Patches(torch.cat(rows), by_voxel, tuple(shapes))


class PatchAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, rows: Tensor, patches: Patches) -> Tensor:
        qkv = self.qkv(gather_rows(rows, patches.rows))
        # A call for each length of patch needs no mask, which would rule out flash attention.
        sizes = [count * length for count, length in patches.shapes]
        runs = qkv.split(sizes) if sizes[1:] else [qkv]
        attended = [_attend(run, *shape) for run, shape in zip(runs, patches.shapes, strict=True)]
        return self.out(gather_rows(torch.cat(attended) if attended[1:] else attended[0], patches.places))


def _attend(qkv: Tensor, count: int, length: int) -> Tensor:
    query, key, value = (
        part.transpose(1, 2) for part in qkv.view(count, length, 3, -1, HEAD_WIDTH).unbind(2)
    )
    return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).reshape(len(qkv), -1)
