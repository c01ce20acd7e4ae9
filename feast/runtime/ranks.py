"""The processes that share one training or evaluation job."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from feast.runtime.environment import RENDEZVOUS, is_rank


@dataclass(frozen=True)
class Ranks:
    own: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone writes files."""
        return self.own == 0

    def gather[Value](self, value: Value) -> list[Value]:
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        distributed.all_gather_object(values, value)
        return values

    def add_up(self, tensors: list[Tensor]) -> None:
        """Replace each tensor with its sum over the ranks, in one exchange."""
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        parts = flat.split([tensor.numel() for tensor in tensors])
        torch._foreach_copy_(
            tensors, [part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True)]
        )

    def copy_from_leader(self, tensors: Iterable[Tensor]) -> None:
        if self.count == 1:
            return
        for tensor in tensors:
            distributed.broadcast(tensor, src=0)


def join_ranks(device_type: str) -> Ranks:
    """Meet the processes that were launched with this one, if any."""
    if not is_rank():
        return Ranks()
    own, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if not distributed.is_initialized():  # a script may train twice, or have made the group itself
        store = distributed.FileStore(os.environ[RENDEZVOUS], count) if RENDEZVOUS in os.environ else None
        backend = "nccl" if device_type == "cuda" else "gloo"
        distributed.init_process_group(
            backend, store=store, rank=own, world_size=count, timeout=timedelta(hours=1)
        )
    return Ranks(own, count)
