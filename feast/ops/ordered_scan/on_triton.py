"""The bidirectional scan on Triton. Each launch serves both directions; the projections are PyTorch's."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from triton import cdiv, next_power_of_2

from feast.ops.ordered_scan import ScanWeights
from feast.ops.ordered_scan import triton_kernels as kernels
from feast.ops.scan.on_triton import Chunks, ScanInputs, pad_axis, plan_chunks, scan_backward, scan_forward
from feast.ops.triton_launch import launch

_ROWS, _BLOCK = 16, 64
_ALIGNMENT = 16  # of a projected row, for vector loads and tensor cores


def bidirectional_scan(
    x: Tensor, sequence: Tensor, offsets: Tensor, forward: ScanWeights, backward: ScanWeights
) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        both = forward.stacked_with(backward)
        rank, states = forward.dt_proj.shape[1], forward.A.shape[1]
        size = next_power_of_2(states)
        padded_rank = cdiv(2 * size + rank, _ALIGNMENT) * _ALIGNMENT - 2 * size
        to_step, to_B, to_C = both.x_proj.to(x.dtype).split([rank, states, states], dim=1)
        x_proj = [pad_axis(to_B, -2, size), pad_axis(to_C, -2, size), pad_axis(to_step, -2, padded_rank)]
        return _Mixer.apply(
            plan_chunks(offsets, x.shape[1], x.device),
            sequence.contiguous(),
            x.contiguous(),
            torch.cat([both.conv_weight.mT, both.conv_bias[:, None]], dim=1).float().contiguous(),
            torch.cat(x_proj, dim=1),
            pad_axis(both.dt_proj.to(x.dtype), -1, padded_rank),
            *(values.float().contiguous() for values in (pad_axis(both.A, -1, size), both.D, both.dt_bias)),
        )


class _Mixer(torch.autograd.Function):
    """Backward recomputes u and delta, so that nothing of [L, E] is kept."""

    @staticmethod
    def forward(ctx: Any, chunks: Chunks, sequence: Tensor, x: Tensor, *weights: Tensor) -> Tensor:
        conv, x_proj, dt_proj, A, D, bias = weights
        u = _activate(chunks, sequence, conv, x)
        projected = u @ x_proj.mT
        delta = projected[..., 2 * A.shape[2] :] @ dt_proj.mT
        y, states, spans = scan_forward(ScanInputs(u, delta, projected, A, D, bias), sequence, chunks, len(x))
        ctx.chunks = chunks
        ctx.save_for_backward(sequence, x, projected, states, spans, *weights)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        sequence, x, projected, states, spans, conv, x_proj, dt_proj, A, D, bias = ctx.saved_tensors
        with torch.autocast(x.device.type, enabled=False):
            u, low_rank = _activate(ctx.chunks, sequence, conv, x), projected[..., 2 * A.shape[2] :]
            du, d_delta, dBC, dA, dD, d_bias = scan_backward(
                ScanInputs(u, low_rank @ dt_proj.mT, projected, A, D, bias),
                *(sequence, ctx.chunks, states, spans, dy),
            )
            d_projected = torch.cat([dBC, d_delta @ dt_proj], dim=2)
            d_dt_proj, d_x_proj = _sum_over_tokens(d_delta, low_rank), _sum_over_tokens(d_projected, u)
            du.baddbmm_(d_projected, x_proj)
        d_total = u  # whose memory is free by now
        d_conv, dx = torch.zeros_like(conv), conv.new_zeros(x.shape)
        _on_tokens(kernels.activate_backward, 2, ctx.chunks, sequence, conv, x, du, d_total, d_conv)
        _on_tokens(kernels.scatter_backward, 1, ctx.chunks, sequence, conv, d_total, dx)
        return None, None, dx.to(x.dtype), d_conv, d_x_proj, d_dt_proj, dA, dD, d_bias


def _sum_over_tokens(left: Tensor, right: Tensor) -> Tensor:
    """left.mT @ right, unbatched so that cuBLAS is free to split the long sum among its blocks."""
    return torch.stack([one.T @ other for one, other in zip(left, right, strict=True)])


def _activate(chunks: Chunks, sequence: Tensor, conv: Tensor, x: Tensor) -> Tensor:
    u = x.new_empty(2, len(sequence), x.shape[1])
    _on_tokens(kernels.activate, 2, chunks, sequence, conv, x, u)
    return u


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
