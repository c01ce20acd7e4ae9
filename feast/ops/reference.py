"""The operators in plain PyTorch, for any device. The fast back ends must agree with these."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

SCAN_CHUNK = 512


class ScanWeights(NamedTuple):
    """One direction's parameters, for width E, step rank R and state size S."""

    conv_weight: Tensor  # [E, 4]; the last tap is the point itself
    conv_bias: Tensor  # [E]
    x_proj: Tensor  # [R + 2S, E]
    dt_proj: Tensor  # [E, R]
    dt_bias: Tensor  # [E]
    A: Tensor  # [E, S], that is -exp(A_log)
    D: Tensor  # [E]


def widened(values: Tensor) -> Tensor:
    """In float32 at least, for states and long sums."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def selective_scan(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, delta_bias: Tensor, offsets: Tensor
) -> Tensor:
    """The scan from first row to last, a chunk at a time so that backward keeps one state a chunk."""
    dtype = u.dtype
    u, delta, A, B, C = map(widened, (u, delta, A, B, C))
    step = functional.softplus(delta + delta_bias)
    continues = _positions(offsets, u) > 0
    state = torch.zeros_like(A)
    outputs = []
    for chunk in zip(*(rows.split(SCAN_CHUNK) for rows in (u, step, B, C, continues)), strict=True):
        output, state = checkpoint(_scan_chunk, state, A, *chunk, use_reentrant=False)
        outputs.append(output)
    return (torch.cat(outputs) + D * u).to(dtype)


def _scan_chunk(
    state: Tensor, A: Tensor, u: Tensor, step: Tensor, B: Tensor, C: Tensor, continues: Tensor
) -> tuple[Tensor, Tensor]:
    """Solve s[i] = decay[i] s[i-1] + drive[i] by doubling the span of rows that each row has absorbed."""
    decay = torch.exp(step[:, :, None] * A) * continues[:, None, None]
    drive = (step * u)[:, :, None] * B[:, None, :]
    decay = torch.cat([torch.zeros_like(state)[None], decay])
    states = torch.cat([state[None], drive])
    span = 1
    while span < max(len(states), 2):  # at least once, so that A has a gradient even with no rows
        states = torch.cat([states[:span], states[span:] + decay[span:] * states[:-span]])
        decay = torch.cat([decay[:span], decay[span:] * decay[:-span]])
        span *= 2
    return (states[1:] * C[:, None, :]).sum(-1), states[-1].clone()


def causal_conv(x: Tensor, weight: Tensor, bias: Tensor, offsets: Tensor) -> Tensor:
    """Depthwise convolution of x [L, E] whose last tap is the row itself; no tap crosses an offset."""
    positions = _positions(offsets, x)[:, None]
    out = bias
    for lag, tap in enumerate(weight.flip(1).unbind(1)):
        earlier = functional.pad(x, (0, 0, lag, 0))[: len(x)]
        out = out + tap * torch.where(positions >= lag, earlier, 0)
    return out


def _positions(offsets: Tensor, rows: Tensor) -> Tensor:
    """Each row's index within its own sequence."""
    places = torch.arange(len(rows))
    positions = places - offsets[torch.searchsorted(offsets, places, right=True) - 1]
    return (positions.pin_memory() if rows.is_cuda else positions).to(rows.device, non_blocking=True)


def bidirectional_scan(x: Tensor, sequence: Tensor, offsets: Tensor, *both: Tensor) -> Tensor:
    """`both` are the fields of ScanWeights, each with a first axis for the two directions."""
    forward, backward = (ScanWeights(*(weight[direction] for weight in both)) for direction in range(2))
    ahead = _direction(widened(x), sequence, offsets, forward)
    behind = _direction(widened(x), sequence.flip(0), len(sequence) - offsets.flip(0), backward)
    return (ahead + behind).to(x.dtype)


def _direction(x: Tensor, sequence: Tensor, offsets: Tensor, weights: ScanWeights) -> Tensor:
    rank, states = weights.dt_proj.shape[1], weights.A.shape[1]
    u = functional.silu(
        causal_conv(x.index_select(0, sequence), weights.conv_weight, weights.conv_bias, offsets)
    )
    low_rank_delta, B, C = (u @ weights.x_proj.T).split([rank, states, states], dim=1)
    delta = low_rank_delta @ weights.dt_proj.T
    y = selective_scan(u, delta, weights.A, B, C, weights.D, weights.dt_bias, offsets)
    return torch.zeros_like(x).index_add(0, sequence, y.to(x.dtype))


def submanifold_conv(features: Tensor, weight: Tensor, table: Tensor) -> Tensor:
    """out[i] = sum over taps k of features[table[i, k]] @ weight[k], skipping the taps that are -1."""
    # Reading a row of zeros for those, since listing the others would make the host wait for a GPU.
    padded = functional.pad(widened(features), (0, 0, 1, 0))
    out = padded.new_zeros(len(features), weight.shape[2])
    for sources, tap in zip((table + 1).unbind(1), weight, strict=True):
        out = out + checkpoint(
            _apply_tap, padded, sources, tap, use_reentrant=False, preserve_rng_state=False
        )
    return out.to(features.dtype)


def _apply_tap(rows: Tensor, sources: Tensor, tap: Tensor) -> Tensor:
    return rows.index_select(0, sources) @ tap.to(rows.dtype)


def group_spread(rows: Tensor, groups: Tensor, centres: Tensor) -> Tensor:
    return (_gathered(rows, groups) - centres.unsqueeze(1)).square().mean(dim=1)


def group_max(rows: Tensor, groups: Tensor) -> Tensor:
    return _gathered(rows, groups).max(dim=1).values


def _gathered(rows: Tensor, groups: Tensor) -> Tensor:
    return rows.index_select(0, groups.flatten()).unflatten(0, groups.shape)
