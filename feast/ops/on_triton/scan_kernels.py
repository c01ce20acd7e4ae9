"""Triton kernels of the selective scan. A warp walks one chunk with a [BLOCK, S] tile of state in registers.

With a = exp(step A) and b = step u B, the state is h[t] = a[t] h[t-1] + b[t], and its gradient is
g[t] = dy[t] C[t] + a[t+1] g[t+1]. The gradient of log a[t], q[t] = g[t] a[t] h[t-1], seems to need h and g
together, though they run opposite ways. But q[t] = q[t+1] + w[t] - v[t], where w[t] = dy[t] C[t] a[t] h[t-1]
needs only h and v[t] = a[t+1] g[t+1] b[t] only g. So backward is two sweeps that store no state for each
token. q restarts from its exact value in each chunk, which bounds the rounding of that sum.

Token arrays are [directions, L, ...], in the sequence's order for both directions; direction 1 walks them
from the end. A row of BC holds B and then C. Chunk arrays are [directions, chunks, E, ...]. Each sweep asks
for the next token before it works on this one, to hide the wait for memory. Loops use `while` because
Triton 3.6's interpreter cannot take a `range` of a run-time bound.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

LOG2_E, LN_2 = constexpr(1.4426950408889634), constexpr(0.6931471805599453)
# Lengths change every step, and must not cause a new compilation.
kernel = triton.jit(do_not_specialize=["L", "chunks"])


@triton.jit
def locate(Chunks: tensor, E: tensor, BLOCK: constexpr) -> tuple:
    """This program's chunk, its first and past-the-last tokens, and its channels."""
    blocks = tl.cdiv(E, BLOCK)
    chunk = tl.program_id(0) // blocks
    channels = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    return chunk, tl.load(Chunks + 4 * chunk), tl.load(Chunks + 4 * chunk + 1), channels


@triton.jit
def _walk(Chunks: tensor, chunks: tensor, E: tensor, BLOCK: constexpr, AGAINST: constexpr) -> tuple:
    """The way through this program's chunk, its length, its channels, and their places in a chunk array."""
    chunk, start, stop, channels = locate(Chunks, E, BLOCK)
    direction = tl.program_id(1)
    falling = direction ^ AGAINST
    way = tl.where(falling == 1, stop - 1, start), 1 - 2 * falling, stop - start - 1
    return way, stop - start, channels, (direction * chunks + chunk).to(tl.int64) * E + channels


@triton.jit
def _token(way: tl.tuple, i: tensor) -> tensor:
    """The i-th token on the way. Looking past the end gives the last again."""
    return way[0] + way[1] * tl.minimum(i, way[2])


@triton.jit
def _row(way: tl.tuple, i: tensor, L: tensor) -> tensor:
    return (tl.program_id(1) * L + _token(way, i)).to(tl.int64)


@triton.jit
def _tile(Array: tensor, places: tensor, S: constexpr) -> tensor:
    return Array + places[:, None] * S + tl.arange(0, S)[None, :]


@triton.jit
def _parameters(A: tensor, Bias: tensor, channels: tensor, E: tensor, S: constexpr) -> tuple:
    """A for exp2, the step's bias, and the channels' places among the parameters."""
    own, live = tl.program_id(1) * E + channels, channels < E
    return tl.load(_tile(A, own, S), live[:, None], 0.0) * LOG2_E, tl.load(Bias + own, live, 0.0), own


@triton.jit
def _fetch(inputs: tl.tuple, row: tensor, channels: tensor, E: tensor, S: constexpr) -> tuple:
    U, Delta, BC, bc_stride = inputs
    at, states = row * E + channels, BC + row * bc_stride + tl.arange(0, S)[None, :]
    u, delta = tl.load(U + at, channels < E, 0.0), tl.load(Delta + at, channels < E, 0.0)
    return u, delta, tl.load(states), tl.load(states + S)


@triton.jit
def _decode(fetched: tl.tuple, bias: tensor) -> tuple:
    """u, the step, its slope, B and C."""
    u, delta, B, C = fetched
    delta = delta.to(tl.float32) + bias
    small = tl.exp2(tl.abs(delta) * -LOG2_E)
    # log(1 + small) = 2 atanh(z), whose series keeps the digits of a tiny step.
    z = small / (2 + small)
    series = tl.zeros_like(z)
    for term in tl.static_range(7):
        series = series * (z * z) + 2 / (13 - 2 * term)
    step = tl.maximum(delta, 0.0) + z * series
    slope = tl.where(delta > 0, 1.0, small) / (1 + small)
    return u.to(tl.float32), step, slope, B.to(tl.float32), C.to(tl.float32)


@kernel
def summarise(
    U: tensor, Delta: tensor, BC: tensor, bc_stride: tensor, A: tensor, Bias: tensor,
    Chunks: tensor, chunks: tensor, L: tensor, E: tensor,
    States: tensor, Spans: tensor,
    S: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    """Each chunk's last state if it started from zero, and the sum of its steps."""
    way, count, channels, places = _walk(Chunks, chunks, E, BLOCK, 0)
    inputs, live = (U, Delta, BC, bc_stride), channels < E
    rate, bias, _own = _parameters(A, Bias, channels, E, S)
    h, span = tl.zeros_like(rate), tl.zeros_like(bias)
    fetched = _fetch(inputs, _row(way, 0, L), channels, E, S)
    i = 0
    while i < count:
        u, step, _slope, B, _C = _decode(fetched, bias)
        i += 1
        fetched = _fetch(inputs, _row(way, i, L), channels, E, S)
        h = tl.exp2(step[:, None] * rate) * h + (step * u)[:, None] * B
        span += step
    tl.store(_tile(States, places, S), h, live[:, None])
    tl.store(Spans + places, span, live)


@triton.jit(do_not_specialize=["chunks", "against"])
def carry(
    States: tensor, Spans: tensor, A: tensor, Clouds: tensor, chunks: tensor, E: tensor, against: tensor,
    S: constexpr, BLOCK: constexpr, BATCH: constexpr,
) -> None:  # fmt: skip
    """Replace each chunk's summary with what enters it from the rest of its cloud."""
    cloud, direction = tl.program_id(0), tl.program_id(1)
    cells = tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)
    live = cells < E * S
    start, stop = tl.load(Clouds + cloud), tl.load(Clouds + cloud + 1)
    falling = direction ^ against
    chunk = (direction * chunks + tl.where(falling == 1, stop - 1, start)).to(tl.int64)
    spans, states = Spans + chunk * E + cells // S, States + chunk * E * S + cells
    stride, left = (1 - 2 * falling) * E, stop - start
    rate = tl.load(A + direction * E * S + cells, live, 0.0) * LOG2_E
    state = tl.zeros_like(rate)
    while left > 0:
        # All of a batch's loads come first, so that they wait for memory together.
        # Without the minimum the compiler holds every offset in a register, twice as many in all.
        # Triton 3.9's interpreter cannot mask with `&` of a block and a scalar, hence the `where`.
        summaries = ()
        for i in tl.static_range(BATCH):
            at, wanted = tl.minimum(i, left - 1) * stride, cells < tl.where(i < left, E * S, 0)
            summary = tl.load(spans + at, wanted, 0.0), tl.load(states + at * S, wanted, 0.0), wanted
            summaries += (summary,)  # type: ignore[assignment]
        for i in tl.static_range(BATCH):
            tl.store(states + tl.minimum(i, left - 1) * stride * S, state, summaries[i][2])
            state = tl.exp2(summaries[i][0] * rate) * state + summaries[i][1]
        spans += BATCH * stride
        states += BATCH * stride * S
        left -= BATCH


@kernel
def emit(
    U: tensor, Delta: tensor, BC: tensor, bc_stride: tensor, A: tensor, Bias: tensor,
    Chunks: tensor, chunks: tensor, L: tensor, E: tensor,
    D: tensor, Sequence: tensor, States: tensor, Y: tensor,
    S: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    """Add each token's output to the row of Y that it came from."""
    way, count, channels, places = _walk(Chunks, chunks, E, BLOCK, 0)
    inputs, live = (U, Delta, BC, bc_stride), channels < E
    rate, bias, own = _parameters(A, Bias, channels, E, S)
    skip = tl.load(D + own, live, 0.0)
    h = tl.load(_tile(States, places, S), live[:, None], 0.0)
    fetched = _fetch(inputs, _row(way, 0, L), channels, E, S)
    next_target = tl.load(Sequence + _token(way, 0))
    i = 0
    while i < count:
        u, step, _slope, B, C = _decode(fetched, bias)
        targets = Y + next_target * E + channels
        i += 1
        fetched = _fetch(inputs, _row(way, i, L), channels, E, S)
        next_target = tl.load(Sequence + _token(way, i))
        h = tl.exp2(step[:, None] * rate) * h + (step * u)[:, None] * B
        tl.atomic_add(targets, tl.sum(h * C, 1) + skip * u, live, sem="relaxed")


@kernel
def backward_along(
    U: tensor, Delta: tensor, BC: tensor, bc_stride: tensor, A: tensor, Bias: tensor,
    Chunks: tensor, chunks: tensor, L: tensor, E: tensor,
    Sequence: tensor, dY: tensor, States: tensor, dStates: tensor, W: tensor, ChunkdA: tensor, dBC: tensor,
    S: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    """What needs h: dC and w's shares of d step and dA. Also each chunk's summary of g."""
    way, count, channels, places = _walk(Chunks, chunks, E, BLOCK, 0)
    inputs, live = (U, Delta, BC, bc_stride), channels < E
    rate, bias, _own = _parameters(A, Bias, channels, E, S)
    h = tl.load(_tile(States, places, S), live[:, None], 0.0)
    g, dA, span = tl.zeros_like(rate), tl.zeros_like(rate), tl.zeros_like(bias)
    survival = tl.zeros_like(rate) + 1
    fetched = _fetch(inputs, _row(way, 0, L), channels, E, S)
    next_dy = tl.load(dY + tl.load(Sequence + _token(way, 0)) * E + channels, live, 0.0)
    source = tl.load(Sequence + _token(way, 1))
    i = 0
    while i < count:
        u, step, _slope, B, C = _decode(fetched, bias)
        dy, row = next_dy.to(tl.float32), _row(way, i, L)
        i += 1
        fetched = _fetch(inputs, _row(way, i, L), channels, E, S)
        next_dy = tl.load(dY + source * E + channels, live, 0.0)
        source = tl.load(Sequence + _token(way, i + 1))

        decay, direct = tl.exp2(step[:, None] * rate), dy[:, None] * C
        survival *= decay
        g += survival * direct
        h *= decay
        w = direct * h
        h += (step * u)[:, None] * B
        span += step
        dA += span[:, None] * w
        tl.store(W + row * E + channels, tl.sum(rate * w, 1), live)
        tl.atomic_add(dBC + (2 * row + 1) * S + tl.arange(0, S), tl.sum(dy[:, None] * h, 0), sem="relaxed")
    tl.store(_tile(dStates, places, S), g, live[:, None])
    tl.store(_tile(ChunkdA, places, S), dA, live[:, None])


@kernel
def backward_against(
    U: tensor, Delta: tensor, BC: tensor, bc_stride: tensor, A: tensor, Bias: tensor,
    Chunks: tensor, chunks: tensor, L: tensor, E: tensor,
    Sequence: tensor, dY: tensor, States: tensor, dStates: tensor, W: tensor, ChunkdA: tensor, dBC: tensor,
    D: tensor, Spans: tensor, dU: tensor, dDelta: tensor,
    TotaldA: tensor, TotaldD: tensor, dBias: tensor,
    S: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    """What needs g: all the other gradients."""
    way, count, channels, places = _walk(Chunks, chunks, E, BLOCK, 1)
    inputs, live = (U, Delta, BC, bc_stride), channels < E
    rate, bias, own = _parameters(A, Bias, channels, E, S)
    skip, span = tl.load(D + own, live, 0.0), tl.load(Spans + places, live, 0.0)
    g = tl.load(_tile(dStates, places, S), live[:, None], 0.0)
    # The last state is the next chunk's first. Where a cloud ends, g is zero.
    following = places - way[1] * E
    within = (following >= 0) & (following < tl.num_programs(1).to(tl.int64) * chunks * E)
    q = g * tl.load(_tile(States, following, S), (live & within)[:, None], 0.0)
    dA = tl.load(_tile(ChunkdA, places, S), live[:, None], 0.0) + span[:, None] * q
    rated_q, dD, d_bias = tl.sum(rate * q, 1), tl.zeros_like(bias), tl.zeros_like(bias)
    fetched = _fetch(inputs, _row(way, 0, L), channels, E, S)
    next_dy = tl.load(dY + tl.load(Sequence + _token(way, 0)) * E + channels, live, 0.0)
    source = tl.load(Sequence + _token(way, 1))
    next_w = tl.load(W + _row(way, 0, L) * E + channels, live, 0.0)
    i = 0
    while i < count:
        u, step, slope, B, C = _decode(fetched, bias)
        dy, row = next_dy.to(tl.float32), _row(way, i, L)
        rated_q += next_w
        i += 1
        next_w = tl.load(W + _row(way, i, L) * E + channels, live, 0.0)
        fetched = _fetch(inputs, _row(way, i, L), channels, E, S)
        next_dy = tl.load(dY + source * E + channels, live, 0.0)
        source = tl.load(Sequence + _token(way, i + 1))

        drive = (step * u)[:, None]
        v = g * B * drive
        dA -= span[:, None] * v
        span -= step
        rated_q -= tl.sum(rate * v, 1)
        g += dy[:, None] * C
        d_drive = tl.sum(g * B, 1)
        tl.atomic_add(dBC + 2 * row * S + tl.arange(0, S), tl.sum(g * drive, 0), sem="relaxed")
        g *= tl.exp2(step[:, None] * rate)
        d_delta = (rated_q * LN_2 + d_drive * u) * slope
        dD += dy * u
        d_bias += d_delta
        tl.store(dU + row * E + channels, d_drive * step + dy * skip, live)
        tl.store(dDelta + row * E + channels, d_delta, live)
    tl.atomic_add(_tile(TotaldA, own, S), dA, live[:, None], sem="relaxed")
    tl.atomic_add(TotaldD + own, dD, live, sem="relaxed")
    tl.atomic_add(dBias + own, d_bias, live, sem="relaxed")
