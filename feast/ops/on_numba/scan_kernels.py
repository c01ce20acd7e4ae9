"""The selective scan of one chunk of rows, and its gradient. A vector's lanes are channels."""

from typing import NamedTuple

from feast.ops.on_numba.scan_plan import CHUNK_ROWS
from feast.ops.simd.buffers import whole_vectors, zeros
from feast.ops.simd.elementary import LOG2_E, exp2, sigmoid, softplus
from feast.ops.simd.vector import LANES, accumulate, inlined, load, row_sums, store, subroutine, zero
from preprocess.arrays import Float32

# The planes of `Scratch.planes`. The drive is step * u.
_STEP, _DRIVE, _Y, _DECAY, _STATE, _D_STEP, _D_DRIVE = range(7)


class Recurrence(NamedTuple):
    """The scan's parameters, or their gradients."""

    A: Float32  # [S, E]
    D: Float32  # [1, E]
    delta_bias: Float32  # [1, E]

    @staticmethod
    def from_rows(stacked: Float32) -> "Recurrence":
        return Recurrence(stacked[:-2], stacked[-2:-1], stacked[-1:])


class Chunk(NamedTuple):
    """The scan's inputs and output for CHUNK_ROWS rows, or their gradients."""

    u: Float32  # [rows, E]
    delta: Float32  # [rows, E]
    BC: Float32  # [rows, at least 2S] B, then C; the scan ignores any further columns
    y: Float32  # [rows, E]

    @staticmethod
    def allocate(width: int, bc_width: int) -> "Chunk":
        u, delta, y = zeros(3, CHUNK_ROWS, width)
        return Chunk(u, delta, zeros(CHUNK_ROWS, bc_width), y)


class Scratch(NamedTuple):
    carried: Float32  # [S, E] the state going forward; its gradient going backward
    planes: Float32  # [7, rows + 1, LANES] one vector of channels, dense so that it stays in the L1 cache
    d_bc_lanes: Float32  # [2S, rows + 1, LANES] the gradient of B and C before the lanes are summed

    @staticmethod
    def allocate(states: int, width: int) -> "Scratch":
        plane = (CHUNK_ROWS + 1, LANES)
        return Scratch(zeros(states, width), zeros(7, *plane), zeros(whole_vectors(2 * states), *plane))


@inlined
def _discretise(rows: int, chunk: Chunk, weights: Recurrence, e: int, planes: Float32) -> None:
    bias = load(weights.delta_bias, (0, e))
    for t in range(rows):
        step = softplus(load(chunk.delta, (t, e)) + bias)
        store(planes, (_STEP, t, 0), step)
        store(planes, (_DRIVE, t, 0), step * load(chunk.u, (t, e)))


@subroutine
def scan_chunk(rows: int, chunk: Chunk, weights: Recurrence, entry_state: Float32, scratch: Scratch) -> None:
    """Fill chunk.y and advance the carried state, whose former value goes to `entry_state`."""
    planes, states = scratch.planes, len(weights.A)
    for e in range(0, chunk.u.shape[1], LANES):
        _discretise(rows, chunk, weights, e, planes)
        skip = load(weights.D, (0, e))
        for t in range(rows):
            store(planes, (_Y, t, 0), skip * load(chunk.u, (t, e)))
        for s in range(states):
            rate = load(weights.A, (s, e)) * LOG2_E
            state = load(scratch.carried, (s, e))
            store(entry_state, (s, e), state)
            for t in range(rows):
                decay = exp2(load(planes, (_STEP, t, 0)) * rate)
                state = decay * state + load(planes, (_DRIVE, t, 0)) * chunk.BC[t, s]
                accumulate(planes, (_Y, t, 0), state * chunk.BC[t, states + s])
            store(scratch.carried, (s, e), state)
        for t in range(rows):
            store(chunk.y, (t, e), load(planes, (_Y, t, 0)))


@subroutine
def scan_chunk_backward(
    rows: int,
    chunk: Chunk,
    weights: Recurrence,
    entry_state: Float32,
    scratch: Scratch,
    d_chunk: Chunk,
    d_weights: Recurrence,
) -> None:
    """From d_chunk.y, fill the rest of d_chunk, add to d_weights and carry the state's gradient back."""
    planes, d_bc_lanes, states = scratch.planes, scratch.d_bc_lanes, len(weights.A)
    for e in range(0, chunk.u.shape[1], LANES):
        _discretise(rows, chunk, weights, e, planes)
        for t in range(rows):
            store(planes, (_Y, t, 0), load(d_chunk.y, (t, e)))
            store(planes, (_D_STEP, t, 0), zero())
            store(planes, (_D_DRIVE, t, 0), zero())

        for s in range(states):
            a = load(weights.A, (s, e))
            state = load(entry_state, (s, e))
            for t in range(rows):
                decay = exp2(load(planes, (_STEP, t, 0)) * (a * LOG2_E))
                store(planes, (_DECAY, t, 0), decay)
                store(planes, (_STATE, t, 0), state)
                state = decay * state + load(planes, (_DRIVE, t, 0)) * chunk.BC[t, s]
                accumulate(d_bc_lanes, (states + s, t, 0), state * load(planes, (_Y, t, 0)))

            d_state, d_a, decay = load(scratch.carried, (s, e)), zero(), zero() + 1.0
            for t in range(rows - 1, -1, -1):
                # Only this one multiply-add waits for the row before.
                d_state = decay * d_state + load(planes, (_Y, t, 0)) * chunk.BC[t, states + s]
                accumulate(d_bc_lanes, (s, t, 0), d_state * load(planes, (_DRIVE, t, 0)))
                accumulate(planes, (_D_DRIVE, t, 0), d_state * chunk.BC[t, s])
                decay = load(planes, (_DECAY, t, 0))
                d_exponent = d_state * (decay * load(planes, (_STATE, t, 0)))
                accumulate(planes, (_D_STEP, t, 0), d_exponent * a)
                d_a += d_exponent * load(planes, (_STEP, t, 0))
            store(scratch.carried, (s, e), decay * d_state)
            accumulate(d_weights.A, (s, e), d_a)

        skip, bias = load(weights.D, (0, e)), load(weights.delta_bias, (0, e))
        d_skip = d_bias = zero()
        for t in range(rows):
            u, d_y, d_drive = load(chunk.u, (t, e)), load(planes, (_Y, t, 0)), load(planes, (_D_DRIVE, t, 0))
            d_step = load(planes, (_D_STEP, t, 0)) + d_drive * u
            d_delta = d_step * sigmoid(load(chunk.delta, (t, e)) + bias)
            store(d_chunk.u, (t, e), d_drive * load(planes, (_STEP, t, 0)) + d_y * skip)
            store(d_chunk.delta, (t, e), d_delta)
            d_skip += d_y * u
            d_bias += d_delta
        accumulate(d_weights.D, (0, e), d_skip)
        accumulate(d_weights.delta_bias, (0, e), d_bias)

    for s in range(0, len(d_bc_lanes), LANES):
        for t in range(rows):
            store(d_chunk.BC, (t, s), row_sums(d_bc_lanes, (s, t, 0)))
            for lane in range(LANES):
                store(d_bc_lanes, (s + lane, t, 0), zero())
