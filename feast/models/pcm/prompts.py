"""Where the order prompts lie among the rows that a Mamba layer scans."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from feast.data.batch import index_tensor, to_device
from feast.nn.ordering import ScanOrder


@dataclass(frozen=True)
class PromptLayout:
    """A copy of the prompts lies before each cloud's rows, so that clouds can be scanned side by side."""

    sources: Tensor  # each extended row's place among the prompts and then the points
    points: Tensor  # each point's extended row
    sequence: Tensor  # extended rows: a cloud's prompts, its points, its prompts again; then the next cloud's
    slots: Tensor  # the points' places in that sequence
    offsets: Tensor  # of the clouds in it, on the CPU

    def extended(self, prompts: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([prompts, rows]).index_select(0, self.sources)

    def scan_order(self, order: Tensor) -> ScanOrder:
        sequence = self.sequence.index_copy(0, self.slots, self.points.index_select(0, order))
        return ScanOrder(sequence, self.offsets, visits=1)


def prompt_layout(sizes: tuple[int, ...], prompts: int, device: torch.device) -> PromptLayout:
    clouds, rows = np.arange(len(sizes)), np.arange(sum(sizes))
    cloud, bounds = np.repeat(clouds, sizes), np.cumsum([0, *sizes])
    points, slots = rows + (cloud + 1) * prompts, rows + (2 * cloud + 1) * prompts
    offsets = bounds + 2 * prompts * np.arange(len(bounds))
    copies = (bounds[:-1] + clouds * prompts)[:, None] + np.arange(prompts)
    sources, sequence = np.empty(len(rows) + copies.size, np.int64), np.empty(offsets[-1], np.int64)
    sources[copies], sources[points], sequence[slots] = np.arange(prompts), rows + prompts, points
    for first in offsets[:-1], offsets[1:] - prompts:
        sequence[first[:, None] + np.arange(prompts)] = copies
    indices = to_device([index_tensor(one) for one in (sources, points, sequence, slots)], device)
    return PromptLayout(indices[0], indices[1], indices[2], indices[3], index_tensor(offsets))
