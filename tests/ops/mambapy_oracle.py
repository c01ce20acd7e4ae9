"""The scans computed by mambapy, one sequence at a time, and random inputs for them."""

from itertools import accumulate, pairwise

import torch
from mambapy.mamba import MambaBlock
from torch.nn import functional


def offsets_of(lengths):
    return torch.tensor([0, *accumulate(lengths)])


def scan_inputs(length, width, states):
    """u, delta, A, B, C, D and delta_bias, with decays slow enough to carry state across chunks."""
    u, delta = torch.randn(2, length, width)
    B, C = torch.randn(2, length, states)
    A = -torch.exp(torch.randn(width, states))
    return [u, delta, A, B, C, torch.randn(width), torch.randn(width) - 3]


def direction_weights(width, states, rank):
    """The fields of ScanWeights."""
    return [
        torch.randn(width, 4) / 2,
        torch.randn(width),
        torch.randn(rank + 2 * states, width) / width**0.5,
        torch.randn(width, rank) / rank**0.5,
        torch.randn(width) - 3,
        -torch.exp(torch.randn(width, states)),
        torch.randn(width),
    ]


def mambapy_scan(u, delta, A, B, C, D, delta_bias, *, offsets, reverse=False):
    def scan(rows):
        rows = [tensor.flip(0) if reverse else tensor for tensor in rows]
        u, step, B, C = (tensor[None] for tensor in rows)
        y = MambaBlock.selective_scan(None, u, step, A, B, C, D)[0]
        return y.flip(0) if reverse else y

    packed = u, functional.softplus(delta + delta_bias), B, C
    spans = [slice(start, stop) for start, stop in pairwise(offsets.tolist()) if stop > start]
    return torch.cat([scan([tensor[span] for tensor in packed]) for span in spans])
