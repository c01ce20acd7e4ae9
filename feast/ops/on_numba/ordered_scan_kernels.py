"""One direction of the mixer, from gather to scatter a chunk at a time: nothing of length L is stored."""

from typing import NamedTuple

import numpy as np

from feast.ops.on_numba.scan_kernels import Chunk, Recurrence, Scratch, scan_chunk, scan_chunk_backward
from feast.ops.on_numba.scan_plan import CHUNK_ROWS, Run
from feast.ops.simd.buffers import whole_vectors, zeros
from feast.ops.simd.elementary import sigmoid
from feast.ops.simd.matmul import add_product
from feast.ops.simd.tiles import add_rows, clear, read_rows
from feast.ops.simd.vector import LANES, accumulate, kernel, load, prefetch, store, subroutine, zero
from preprocess.arrays import Float32, Int32

_TAPS = 4
_HALO = _TAPS - 1  # rows before a chunk that its convolution reads


class Layers(NamedTuple):
    """One direction's parameters, or their gradients, as views of one matrix with E columns."""

    conv: Float32  # [4 + 1, E] the taps, then the bias
    x_proj: Float32  # [2S + R, E] giving B, C and the low-rank delta, in that order
    dt_proj: Float32  # [R, E]
    recurrence: Recurrence

    @staticmethod
    def from_rows(stacked: Float32, rank: int, states: int) -> "Layers":
        conv, x_proj, dt_proj, rest = np.split(stacked, np.cumsum([_TAPS + 1, 2 * states + rank, rank]))
        return Layers(conv, x_proj, dt_proj, Recurrence.from_rows(rest))


class Workspace(NamedTuple):
    """What one task needs for itself."""

    window: Float32  # [3 + rows, E] the gathered x
    convolved: Float32  # [rows, E] before SiLU
    chunk: Chunk
    scratch: Scratch
    x_proj_transposed: Float32  # [E, 2S + R in whole vectors]
    dt_proj_transposed: Float32  # [E, R in whole vectors]
    counting: Int32  # 0, 1, 2, ...: the indices of a dense product

    @staticmethod
    def allocate(layers: Layers) -> "Workspace":
        states, width = layers.recurrence.A.shape
        projected = whole_vectors(2 * states) + whole_vectors(len(layers.dt_proj))
        return Workspace(
            zeros(_HALO + CHUNK_ROWS, width),
            zeros(CHUNK_ROWS, width),
            Chunk.allocate(width, projected),
            Scratch.allocate(states, width),
            _transposed(layers.x_proj),
            _transposed(layers.dt_proj),
            np.arange(max(CHUNK_ROWS, width, projected), dtype=np.int32),
        )


def _transposed(matrix: Float32) -> Float32:
    padded = zeros(matrix.shape[1], whole_vectors(len(matrix)))
    padded[:, : len(matrix)] = matrix.T
    return padded


@subroutine
def _prepare_chunk(
    x: Float32, run: Run, index: int, layers: Layers, work: Workspace, ahead: int, target: Float32
) -> None:
    """Gather, convolve and project: fill the scan's inputs.

    Meanwhile, fetch the chunk's rows of `target`, and the rows of x that lie `ahead` along the run.
    """
    start, stop, origin = run.chunks[index]
    window, chunk, conv, width = work.window, work.chunk, layers.conv, x.shape[1]
    for t, position in enumerate(range(start - _HALO, stop)):
        row = run.rows[max(position, origin)]
        for e in range(0, width, LANES):
            store(window, (t, e), load(x, (row, e)) if position >= origin else zero())
    for t in range(stop - start):
        row, coming = run.rows[start + t], run.rows[min(max(start + t + ahead, 0), len(run.rows) - 1)]
        for e in range(0, width, LANES):
            prefetch(x, (coming, e))
            prefetch(target, (row, e))
            convolved = load(conv, (_TAPS, e))
            for tap in range(_TAPS):
                convolved += load(conv, (tap, e)) * load(window, (t + tap, e))
            store(work.convolved, (t, e), convolved)
            store(chunk.u, (t, e), convolved * sigmoid(convolved))

    rows, channels = work.counting[: stop - start], work.counting[:width]
    ranks, rank_columns = _rank_indices(layers, work)
    clear(chunk.BC)
    add_product(chunk.BC, rows, chunk.u, rows, channels, work.x_proj_transposed, channels)
    clear(chunk.delta)
    add_product(chunk.delta, rows, chunk.BC, rows, rank_columns, layers.dt_proj, ranks)


@subroutine
def _rank_indices(layers: Layers, work: Workspace) -> tuple[Int32, Int32]:
    """The rows of dt_proj, and the columns of x_proj's output that they multiply."""
    rank, projected = len(layers.dt_proj), len(layers.x_proj)
    return work.counting[:rank], work.counting[projected - rank : projected]


@subroutine
def _project_backward(count: int, layers: Layers, work: Workspace, d_chunk: Chunk, d_layers: Layers) -> None:
    """Add to d_chunk.u what reaches it through dt_proj and x_proj."""
    rows, channels = work.counting[:count], work.counting[: d_chunk.u.shape[1]]
    outputs = work.counting[: len(layers.x_proj)]
    ranks, rank_columns = _rank_indices(layers, work)
    d_low_rank = d_chunk.BC[:, len(outputs) - len(ranks) :]
    add_product(d_low_rank, rows, d_chunk.delta, rows, channels, work.dt_proj_transposed, channels)
    add_product(d_layers.dt_proj, ranks, work.chunk.BC.T, rank_columns, rows, d_chunk.delta, rows)
    add_product(d_chunk.u, rows, d_chunk.BC, rows, outputs, layers.x_proj, outputs)
    add_product(d_layers.x_proj, outputs, d_chunk.BC.T, outputs, rows, work.chunk.u, rows)


@subroutine
def _convolve_backward(count: int, conv: Float32, work: Workspace, d_u: Float32, d_conv: Float32) -> None:
    """Back through SiLU and the convolution. Each row of the window is replaced by its gradient."""
    window = work.window
    for e in range(0, conv.shape[1], LANES):
        w0, w1, w2, w3 = load(conv, (0, e)), load(conv, (1, e)), load(conv, (2, e)), load(conv, (3, e))
        d_w0 = d_w1 = d_w2 = d_w3 = d_bias = zero()
        owed0 = owed1 = owed2 = zero()  # the gradient so far of window rows t, t + 1 and t + 2
        for t in range(count):
            convolved = load(work.convolved, (t, e))
            gate = sigmoid(convolved)
            d_convolved = load(d_u, (t, e)) * gate * (1.0 + convolved * (1.0 - gate))
            d_w0 += d_convolved * load(window, (t, e))
            d_w1 += d_convolved * load(window, (t + 1, e))
            d_w2 += d_convolved * load(window, (t + 2, e))
            d_w3 += d_convolved * load(window, (t + 3, e))
            d_bias += d_convolved
            store(window, (t, e), owed0 + d_convolved * w0)
            owed0, owed1, owed2 = owed1 + d_convolved * w1, owed2 + d_convolved * w2, d_convolved * w3
        for row, gradient in enumerate((owed0, owed1, owed2)):
            store(window, (count + row, e), gradient)
        for row, gradient in enumerate((d_w0, d_w1, d_w2, d_w3, d_bias)):
            accumulate(d_conv, (row, e), gradient)


@kernel
def mix(x: Float32, run: Run, layers: Layers, checkpoints: Float32, y: Float32, work: Workspace) -> None:
    """Add the run's outputs to y, and keep the state at the start of each chunk."""
    for index in range(len(run.chunks)):
        start, stop, origin = run.chunks[index]
        if start == origin:
            clear(work.scratch.carried)
        _prepare_chunk(x, run, index, layers, work, np.int64(CHUNK_ROWS), y)
        scan_chunk(stop - start, work.chunk, layers.recurrence, checkpoints[index], work.scratch)
        add_rows(y, run.rows[start:stop], work.chunk.y)


@kernel
def mix_backward(
    x: Float32,
    run: Run,
    layers: Layers,
    checkpoints: Float32,
    d_y: Float32,
    d_x: Float32,
    d_layers: Layers,
    work: Workspace,
    d_chunk: Chunk,
) -> None:
    """Add the run's gradients to d_x and d_layers."""
    for index in range(len(run.chunks) - 1, -1, -1):
        start, stop, origin = run.chunks[index]
        count = stop - start
        _prepare_chunk(x, run, index, layers, work, np.int64(-CHUNK_ROWS), d_x)
        read_rows(d_y, run.rows[start:stop], np.int64(0), d_chunk.y)
        clear(d_chunk.BC)
        scan_chunk_backward(
            count,
            work.chunk,
            layers.recurrence,
            checkpoints[index],
            work.scratch,
            d_chunk,
            d_layers.recurrence,
        )
        _project_backward(count, layers, work, d_chunk, d_layers)
        _convolve_backward(count, layers.conv, work, d_chunk.u, d_layers.conv)
        if start == origin:
            add_rows(d_x, run.rows[start:stop], work.window[_HALO:])
            clear(work.scratch.carried)
        else:
            add_rows(d_x, run.rows[start - _HALO : stop], work.window)
