"""Activation checkpointing, for the blocks that a network marks as worth it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def recomputable[Block: nn.Module](block: Block) -> Block:
    """With `train.checkpoint_activations`, this block runs again in the backward pass."""
    vars(block)["recomputable"] = True
    return block


def checkpoint_activations(network: nn.Module) -> None:
    for block in network.modules():
        if vars(block).get("recomputable"):
            block.forward = partial(_recomputed, block)


def _recomputed(block: nn.Module, *inputs: Any) -> Any:
    forward = partial(type(block).forward, block)
    if not torch.is_grad_enabled():
        return forward(*inputs)
    if torch.compiler.is_compiling():  # a graph updates each running statistic once
        return checkpoint(forward, *inputs, use_reentrant=False)
    return checkpoint(
        forward, *inputs, use_reentrant=False, context_fn=lambda: (nullcontext(), statistics_held(block))
    )


@contextmanager
def statistics_held(block: nn.Module) -> Iterator[None]:
    """A pass that is repeated, or only a trial, must not count towards the running statistics."""
    before = [buffer.clone() for buffer in block.buffers()]
    try:
        yield
    finally:
        for buffer, value in zip(block.buffers(), before, strict=True):
            buffer.data.copy_(value)
