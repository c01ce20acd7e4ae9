"""Triton kernels of the mixer's short convolution and SiLU, which read x through the sequence.

A program takes one chunk, ROWS tokens at a time. Weight is [2, 5, E]: each direction's taps, then its bias.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from feast.ops.on_triton.scan_kernels import locate

TAPS = constexpr(4)
kernel = triton.jit(do_not_specialize=["L"])


@triton.jit
def _weight(Weight: tensor, direction: tensor, tap: constexpr, channels: tensor, E: tensor) -> tensor:
    return tl.load(Weight + (direction * (TAPS + 1) + tap) * E + channels, channels < E, 0.0)[None, :]


@triton.jit
def _at(Array: tensor, rows: tensor, channels: tensor, E: tensor) -> tensor:
    return Array + rows.to(tl.int64)[:, None] * E + channels[None, :]


@triton.jit
def _in_cloud(Chunks: tensor, chunk: tensor, tokens: tensor) -> tensor:
    return (tokens >= tl.load(Chunks + 4 * chunk + 2)) & (tokens < tl.load(Chunks + 4 * chunk + 3))


@triton.jit
def _convolve(
    X: tensor, Sequence: tensor, Weight: tensor, Chunks: tensor,
    chunk: tensor, tokens: tensor, channels: tensor, E: tensor,
) -> tuple:  # fmt: skip
    """The convolution, and what each tap read."""
    direction = tl.program_id(1)
    total = _weight(Weight, direction, TAPS, channels, E)
    taps = ()
    for tap in tl.static_range(TAPS):
        earlier = tokens - (1 - 2 * direction) * (TAPS - 1 - tap)
        inside = _in_cloud(Chunks, chunk, earlier)
        sources = _at(X, tl.load(Sequence + earlier, inside, 0), channels, E)
        x = tl.load(sources, inside[:, None] & (channels < E)[None, :], 0.0).to(tl.float32)
        total = total + x * _weight(Weight, direction, tap, channels, E)
        taps += (x,)  # type: ignore[assignment]
    return total, taps


@kernel
def activate(
    Sequence: tensor, Weight: tensor, Chunks: tensor, L: tensor, E: tensor, X: tensor, U: tensor,
    ROWS: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    chunk, start, stop, channels = locate(Chunks, E, BLOCK)
    while start < stop:
        tokens = start + tl.arange(0, ROWS)
        live = (tokens < stop)[:, None] & (channels < E)[None, :]
        total, _taps = _convolve(X, Sequence, Weight, Chunks, chunk, tokens, channels, E)
        tl.store(_at(U, tl.program_id(1) * L + tokens, channels, E), total * tl.sigmoid(total), live)
        start += ROWS


@kernel
def activate_backward(
    Sequence: tensor, Weight: tensor, Chunks: tensor, L: tensor, E: tensor,
    X: tensor, dU: tensor, dTotal: tensor, dWeight: tensor,
    ROWS: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    """The gradients of the convolution's output and of its weights."""
    chunk, start, stop, channels = locate(Chunks, E, BLOCK)
    zeros = tl.zeros((ROWS, BLOCK), tl.float32)
    sums = (zeros, zeros, zeros, zeros, zeros)
    while start < stop:
        tokens = start + tl.arange(0, ROWS)
        rows, live = tl.program_id(1) * L + tokens, (tokens < stop)[:, None] & (channels < E)[None, :]
        du = tl.load(_at(dU, rows, channels, E), live, 0.0).to(tl.float32)
        total, x = _convolve(X, Sequence, Weight, Chunks, chunk, tokens, channels, E)
        gate = tl.sigmoid(total)
        d = du * gate * (1 + total * (1 - gate))
        tl.store(_at(dTotal, rows, channels, E), d, live)
        sums = (sums[0] + d * x[0], sums[1] + d * x[1], sums[2] + d * x[2], sums[3] + d * x[3], sums[4] + d)
        start += ROWS
    for tap in tl.static_range(TAPS + 1):
        targets = dWeight + (tl.program_id(1) * (TAPS + 1) + tap) * E + channels
        tl.atomic_add(targets, tl.sum(sums[tap], 0), channels < E, sem="relaxed")


@kernel
def scatter_backward(
    Sequence: tensor, Weight: tensor, Chunks: tensor, L: tensor, E: tensor, dTotal: tensor, dX: tensor,
    ROWS: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    """The gradient of x. Both directions' taps are summed first, so that a token costs one atomic."""
    chunk, start, stop, channels = locate(Chunks, E, BLOCK)
    while start < stop:
        tokens = start + tl.arange(0, ROWS)
        live = (tokens < stop)[:, None] & (channels < E)[None, :]
        dx = tl.zeros((ROWS, BLOCK), tl.float32)
        for direction in tl.static_range(2):
            for tap in tl.static_range(TAPS):
                later = tokens + (1 - 2 * direction) * (TAPS - 1 - tap)
                inside = live & _in_cloud(Chunks, chunk, later)[:, None]
                d = tl.load(_at(dTotal, direction * L + later, channels, E), inside, 0.0)
                dx += d.to(tl.float32) * _weight(Weight, direction, tap, channels, E)
        targets = _at(dX, tl.load(Sequence + tokens, tokens < stop, 0), channels, E)
        tl.atomic_add(targets, dx, live, sem="relaxed")
        start += ROWS
