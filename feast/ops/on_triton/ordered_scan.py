"""The bidirectional scan on Triton. Each launch serves both directions; the projections are PyTorch's."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from feast.ops.on_triton import ordered_scan_kernels as kernels
from feast.ops.on_triton.launch import launch
from feast.ops.on_triton.scan import (
    Chunks,
    ScanInputs,
    pad_axis,
    plan_chunks,
    scan_backward,
    scan_forward,
    selective_scan_states,
)
from feast.ops.reference import ScanWeights

_ROWS, _BLOCK = 16, 64
_ALIGNMENT = 16  # of a projected row, for vector loads and tensor cores


def bidirectional_scan(
    x: Tensor, sequence: Tensor, offsets: Tensor, *weights: Tensor
) -> tuple[Tensor, Tensor]:
    chunks = plan_chunks(offsets, x.shape[1], x.device)
    inputs, *_ = _scan_inputs(x, sequence, chunks, ScanWeights(*weights))
    return scan_forward(inputs, sequence, chunks, len(x))


def bidirectional_scan_states(sizes: dict[str, int]) -> int:
    return 2 * selective_scan_states(sizes)


def bidirectional_scan_backward(
    dy: Tensor, saved: Tensor, x: Tensor, sequence: Tensor, offsets: Tensor, *weights: Tensor
) -> tuple[Tensor, ...]:
    """It computes the scan's inputs again, so that nothing of length L is kept."""
    both, chunks = ScanWeights(*weights), plan_chunks(offsets, x.shape[1], x.device)
    inputs, conv, x_proj, dt_proj = _scan_inputs(x, sequence, chunks, both)
    du, d_delta, dBC, dA, dD, d_bias = scan_backward(inputs, sequence, chunks, saved, dy)
    rank, states, size = both.dt_proj.shape[2], both.A.shape[2], inputs.A.shape[2]
    d_projected = torch.cat([dBC, d_delta @ dt_proj], dim=2)
    d_dt_proj = _sum_over_tokens(d_delta, inputs.BC[..., 2 * size :])[..., :rank]
    d_B, d_C, d_step = _sum_over_tokens(d_projected, inputs.u).tensor_split([size, 2 * size], dim=1)
    d_x_proj = torch.cat([d_step[:, :rank], d_B[:, :states], d_C[:, :states]], dim=1)
    du.baddbmm_(d_projected, x_proj)
    d_total = inputs.u  # whose memory is free by now
    d_conv, dx = torch.zeros_like(conv), conv.new_zeros(x.shape)
    _on_tokens(kernels.activate_backward, 2, chunks, sequence, conv, x, du, d_total, d_conv)
    _on_tokens(kernels.scatter_backward, 1, chunks, sequence, conv, d_total, dx)
    return dx, d_conv[:, :-1].mT, d_conv[:, -1], d_x_proj, d_dt_proj, d_bias, dA[..., :states], dD


def _scan_inputs(
    x: Tensor, sequence: Tensor, chunks: Chunks, both: ScanWeights
) -> tuple[ScanInputs, Tensor, Tensor, Tensor]:
    """Also the weights of the convolution, x_proj and dt_proj, as they are padded for the kernels."""
    rank, states = both.dt_proj.shape[2], both.A.shape[2]
    size = next_power_of_2(states)
    padded_rank = cdiv(2 * size + rank, _ALIGNMENT) * _ALIGNMENT - 2 * size
    to_step, to_B, to_C = both.x_proj.to(x.dtype).split([rank, states, states], dim=1)
    parts = [pad_axis(to_B, -2, size), pad_axis(to_C, -2, size), pad_axis(to_step, -2, padded_rank)]
    x_proj, dt_proj = torch.cat(parts, dim=1), pad_axis(both.dt_proj.to(x.dtype), -1, padded_rank)
    conv = torch.cat([both.conv_weight.mT, both.conv_bias[:, None]], dim=1).float().contiguous()
    u = x.new_empty(2, len(sequence), x.shape[1])
    _on_tokens(kernels.activate, 2, chunks, sequence, conv, x, u)
    projected = u @ x_proj.mT
    recurrence = (values.float() for values in (pad_axis(both.A, -1, size), both.D, both.dt_bias))
    return (
        ScanInputs(u, projected[..., 2 * size :] @ dt_proj.mT, projected, *recurrence),
        conv,
        x_proj,
        dt_proj,
    )


def _sum_over_tokens(left: Tensor, right: Tensor) -> Tensor:
    """left.mT @ right, unbatched so that cuBLAS is free to split the long sum among its blocks."""
    return torch.stack([one.T @ other for one, other in zip(left, right, strict=True)])


def _on_tokens(
    kernel: Any, directions: int, chunks: Chunks, sequence: Tensor, conv: Tensor, *rest: Tensor
) -> None:
    width = conv.shape[2]
    launch(
        kernel,
        (len(chunks.table) * cdiv(width, _BLOCK), directions),
        *(sequence, conv, chunks.table, len(sequence), width, *rest),
        ROWS=_ROWS,
        BLOCK=_BLOCK,
        num_warps=4,
    )
