"""The bidirectional scan on mamba-ssm's kernel, which takes equally long sequences with channels first.

Each cloud is an item of its own, padded at its end, where nothing can reach its outputs. The directions are
the kernel's groups of channels, so a batch takes one launch.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from feast.ops.reference import ScanWeights

MOST_ELEMENTS = 2**30  # of a launch: the scan's and the convolution's offsets have 32 bits
_ALIGNMENT = 8  # of a length, for the kernel's vector loads and for tensor cores
_LEAST_FILL = 0.75


def bidirectional_scan(x: Tensor, sequence: Tensor, offsets: Tensor, *weights: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        both = ScanWeights(*weights)
        # A row's visits are summed in float32, as are their gradients. Padding goes to a spare row.
        source = functional.pad(x.float(), (0, 0, 0, 1))
        y, rows = torch.zeros_like(source), functional.pad(sequence, (0, 1), value=len(x))
        for spans in _batches(offsets, 2 * x.shape[1]):
            order = rows[_tokens(spans, len(sequence), x.device)]
            ordered = source.index_select(0, order.flatten()).to(x.dtype).unflatten(0, order.shape)
            mixed = _mix(ordered.mT.contiguous(), both).mT
            y.index_add_(0, order.flatten(), mixed.flatten(0, 2).float())
        return y[:-1].to(x.dtype)


def _batches(offsets: Tensor, channels: int) -> list[list[tuple[int, int]]]:
    """The clouds' starts and lengths, grouped so that little of a batch is padding."""
    spans = [(start, stop - start) for start, stop in pairwise(offsets.tolist()) if stop > start]
    batches: list[list[tuple[int, int]]] = []
    for start, length in sorted(spans, key=lambda span: -span[1]):
        longest = batches[-1][0][1] if batches else 0
        fits = batches and (len(batches[-1]) + 1) * channels * (longest + _ALIGNMENT) <= MOST_ELEMENTS
        if fits and length >= _LEAST_FILL * longest:
            batches[-1].append((start, length))
        else:
            batches.append([(start, length)])
    return batches


def _tokens(spans: list[tuple[int, int]], padding: int, device: torch.device) -> Tensor:
    """[clouds, 2, T]: each cloud's tokens from its start and from its end."""
    table = torch.tensor(spans, pin_memory=device.type == "cuda").to(device, non_blocking=True)
    starts, lengths = table[:, :, None, None].unbind(1)
    steps = torch.arange(spans[0][1] + -spans[0][1] % _ALIGNMENT, device=device)
    tokens = torch.cat([starts + steps, starts + lengths - 1 - steps], dim=1)
    return torch.where(steps < lengths, tokens, padding)


def _mix(x: Tensor, both: ScanWeights) -> Tensor:
    """[clouds, 2, E, T] to the same."""
    from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

    # All the channels go at once, unless a single cloud is too large for a launch.
    channels = max(MOST_ELEMENTS // x[:, :, 0].numel(), 1)

    def by_channels(operator: Callable[..., Tensor], rows: list[Tensor], weights: list[Tensor]) -> Tensor:
        parts = [
            operator(
                *(part.flatten(1, 2) for part in row_parts), *(part.flatten(0, 1) for part in weight_parts)
            )
            for row_parts, weight_parts in zip(
                _cut(rows, channels, 2), _cut(weights, channels, 1), strict=True
            )
        ]
        parts = [part.unflatten(1, (2, -1)) for part in parts]
        return torch.cat(parts, dim=2) if len(parts) > 1 else parts[0]

    u = by_channels(_activate, [x], [both.conv_weight.to(x.dtype), both.conv_bias.to(x.dtype)])
    rank, states = both.dt_proj.shape[2], both.A.shape[2]
    low_rank, B, C = (both.x_proj.to(x.dtype) @ u).split([rank, states, states], dim=2)
    delta = both.dt_proj.to(x.dtype) @ low_rank

    def scan(u: Tensor, delta: Tensor, A: Tensor, D: Tensor, bias: Tensor) -> Tensor:
        u, delta, A, B_, C_, bias = (values.contiguous() for values in (u, delta, A, B, C, bias))
        return selective_scan_fn(u, delta, A, B_, C_, D, delta_bias=bias, delta_softplus=True)

    return by_channels(scan, [u, delta], [both.A.float(), both.D.float(), both.dt_bias.float()])


def _cut(tensors: list[Tensor], size: int, dim: int) -> list[Sequence[Tensor]]:
    if size >= tensors[0].shape[dim]:  # the gradient of a split is a copy
        return [tensors]
    return list(zip(*(tensor.split(size, dim) for tensor in tensors), strict=True))


def _activate(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    padded = functional.pad(x, (weight.shape[1] - 1, 0))
    return functional.silu(functional.conv1d(padded, weight[:, None], bias, groups=len(weight)))
