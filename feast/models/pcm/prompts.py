"""Where the order prompts lie among the rows that a Mamba layer scans."""

from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from feast.models.pcm.clouds import to_rows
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
    """Computed on the device from the sizes alone, so that nothing is uploaded or waited for."""
    clouds, rows, own = (torch.arange(count, device=device) for count in (len(sizes), sum(sizes), prompts))
    cloud = to_rows(clouds[:, None], sizes)[:, 0]
    starts, stops = (torch.searchsorted(cloud, clouds, right=right)[:, None] for right in (False, True))
    points, slots = rows + (cloud + 1) * prompts, rows + (2 * cloud + 1) * prompts
    passed = clouds[:, None] * prompts
    copies = starts + passed + own
    sources, sequence = (rows.new_empty(len(rows) + times * copies.numel()) for times in (1, 2))
    sources[copies], sources[points], sequence[slots] = own, rows + prompts, points
    sequence[copies + passed], sequence[stops + 2 * passed + prompts + own] = copies, copies
    offsets = torch.tensor(list(accumulate((size + 2 * prompts for size in sizes), initial=0)))
    return PromptLayout(sources, points, sequence, slots, offsets)
