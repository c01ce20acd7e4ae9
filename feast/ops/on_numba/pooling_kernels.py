"""The passes of `pooling`. Each takes a few neighbourhoods at a time through its layers, within the cache.

A batch norm needs sums over all pairs, so each one ends a pass, in either direction.
"""

from typing import NamedTuple

from feast.ops.simd.matmul import add_product
from feast.ops.simd.outer import add_outer_products
from feast.ops.simd.tiles import clear
from feast.ops.simd.vector import LANES, accumulate, kernel, load, store, subroutine, where_less, zero
from preprocess.arrays import Float32, Int32, Int64

# A norm's rows. Backward, OFFSET is the gradient's mean, and SLOPE its regression on the centred input.
MEAN, SCALE, BIAS, OFFSET, SLOPE = range(5)


class Pairs(NamedTuple):
    """n neighbourhoods of k pairs. All but `rows` have an entry for each neighbourhood."""

    rows: Float32  # [N, C]
    groups: Int64  # [n, k]
    shifts: Float32  # [n, C]
    first: Float32  # [n * k, C] the first linear layer's output
    second: Float32  # [n * k, C] the second's
    winners: Float32  # [n, C] the pair that holds each maximum


class Work(NamedTuple):
    """What one task needs for itself."""

    step: int  # neighbourhoods at a time
    tiles: Float32  # [3, step * k, C]
    counting: Int32  # 0, 1, 2, ...: the indices of a dense product
    sums: Float32  # [2, C] what the next norm needs
    d_matrix: Float32  # [C, C]


@subroutine
def _span(pairs: Pairs, start: int, work: Work) -> tuple[int, int, int]:
    """Where the neighbourhoods from `start` end, and where their pairs begin and end."""
    stop, k = min(start + work.step, len(pairs.groups)), pairs.groups.shape[1]
    return stop, start * k, stop * k


@subroutine
def _gather(pairs: Pairs, start: int, stop: int, tile: Float32) -> None:
    k = pairs.groups.shape[1]
    for i in range(start, stop):
        for c in range(0, tile.shape[1], LANES):
            shift = load(pairs.shifts, (i, c))
            for j in range(k):
                store(tile, ((i - start) * k + j, c), load(pairs.rows, (pairs.groups[i, j], c)) + shift)


@subroutine
def _activate(x: Float32, norm: Float32, tile: Float32) -> None:
    """Batch norm and ReLU."""
    for c in range(0, x.shape[1], LANES):
        mean, scale, bias = load(norm, (MEAN, c)), load(norm, (SCALE, c)), load(norm, (BIAS, c))
        for row in range(len(x)):
            value = (load(x, (row, c)) - mean) * scale + bias
            store(tile, (row, c), where_less(value, zero(), zero(), value))


@subroutine
def _multiply(x: Float32, matrix: Float32, out: Float32, work: Work) -> None:
    rows, channels = work.counting[: len(x)], work.counting[: len(matrix)]
    clear(out)
    add_product(out, rows, x, rows, channels, matrix, channels)


@subroutine
def _add_moments(x: Float32, sums: Float32) -> None:
    for c in range(0, x.shape[1], LANES):
        total = squares = zero()
        for row in range(len(x)):
            value = load(x, (row, c))
            total += value
            squares += value * value
        accumulate(sums, (0, c), total)
        accumulate(sums, (1, c), squares)


@kernel
def measure(pairs: Pairs, work: Work) -> None:
    for start in range(0, len(pairs.groups), work.step):
        stop, low, high = _span(pairs, start, work)
        x = work.tiles[0, : high - low]
        _gather(pairs, start, stop, x)
        _add_moments(x, work.sums)


@kernel
def first_layer(pairs: Pairs, work: Work, norm: Float32, matrix: Float32) -> None:
    for start in range(0, len(pairs.groups), work.step):
        stop, low, high = _span(pairs, start, work)
        x = work.tiles[0, : high - low]
        _gather(pairs, start, stop, x)
        _activate(x, norm, x)
        _multiply(x, matrix, pairs.first[low:high], work)
        _add_moments(pairs.first[low:high], work.sums)


@kernel
def second_layer(pairs: Pairs, work: Work, norm: Float32, matrix: Float32) -> None:
    for start in range(0, len(pairs.groups), work.step):
        _, low, high = _span(pairs, start, work)
        hidden = work.tiles[0, : high - low]
        _activate(pairs.first[low:high], norm, hidden)
        _multiply(hidden, matrix, pairs.second[low:high], work)
        _add_moments(pairs.second[low:high], work.sums)


@kernel
def maximum(pairs: Pairs, work: Work, norms: Float32, out: Float32) -> None:
    k, last = pairs.groups.shape[1], norms[2]
    skipped = work.tiles[0, :k]
    for i in range(len(pairs.groups)):
        _gather(pairs, i, i + 1, skipped)
        _activate(skipped, norms[0], skipped)
        for c in range(0, out.shape[1], LANES):
            mean, scale = load(last, (MEAN, c)), load(last, (SCALE, c))
            best = (load(pairs.second, (i * k, c)) - mean) * scale + load(skipped, (0, c))
            winner = nans = zero()
            for j in range(1, k):
                value = (load(pairs.second, (i * k + j, c)) - mean) * scale + load(skipped, (j, c))
                winner = where_less(best, value, j, winner)
                best = where_less(best, value, value, best)
                nans += value * 0  # a comparison alone would hide a diverged run
            store(out, (i, c), best + load(last, (BIAS, c)) + nans)
            store(pairs.winners, (i, c), winner)


@subroutine
def _add_to_winners(pairs: Pairs, start: int, stop: int, d_out: Float32, d: Float32) -> None:
    k = pairs.groups.shape[1]
    for i in range(start, stop):
        for c in range(0, d.shape[1], LANES):
            winner, gradient = load(pairs.winners, (i, c)), load(d_out, (i, c))
            for j in range(k):
                share = where_less((winner - j) * (winner - j), 0.5, gradient, zero())
                accumulate(d, ((i - start) * k + j, c), share)


@subroutine
def _through_norm(d: Float32, x: Float32, norm: Float32, tile: Float32) -> None:
    for c in range(0, x.shape[1], LANES):
        mean, scale = load(norm, (MEAN, c)), load(norm, (SCALE, c))
        offset, slope = load(norm, (OFFSET, c)), load(norm, (SLOPE, c))
        for row in range(len(x)):
            store(tile, (row, c), (load(d, (row, c)) - offset - (load(x, (row, c)) - mean) * slope) * scale)


@subroutine
def _through_linear(d: Float32, x: Float32, weight: Float32, d_x: Float32, work: Work) -> None:
    rows = work.counting[: len(x)]
    add_outer_products(work.d_matrix, d, rows, x, rows)
    _multiply(d, weight, d_x, work)


@subroutine
def _through_relu(d: Float32, activated: Float32, x: Float32, norm: Float32, sums: Float32) -> None:
    """In place. It also adds up what the norm of x needs."""
    for c in range(0, x.shape[1], LANES):
        mean, total, products = load(norm, (MEAN, c)), zero(), zero()
        for row in range(len(x)):
            gradient = where_less(zero(), load(activated, (row, c)), load(d, (row, c)), zero())
            store(d, (row, c), gradient)
            total += gradient
            products += gradient * (load(x, (row, c)) - mean)
        accumulate(sums, (0, c), total)
        accumulate(sums, (1, c), products)


@kernel
def second_layer_backward(
    pairs: Pairs, work: Work, norms: Float32, weight: Float32, d_out: Float32, d_pairs: Float32
) -> None:
    for start in range(0, len(pairs.groups), work.step):
        stop, low, high = _span(pairs, start, work)
        d, hidden, x = work.tiles[0, : high - low], work.tiles[1, : high - low], pairs.first[low:high]
        clear(d)
        _add_to_winners(pairs, start, stop, d_out, d)
        _through_norm(d, pairs.second[low:high], norms[2], d)
        _activate(x, norms[1], hidden)
        _through_linear(d, hidden, weight, d_pairs[low:high], work)
        _through_relu(d_pairs[low:high], hidden, x, norms[1], work.sums)


@kernel
def first_layer_backward(
    pairs: Pairs, work: Work, norms: Float32, weight: Float32, d_out: Float32, d_pairs: Float32
) -> None:
    for start in range(0, len(pairs.groups), work.step):
        stop, low, high = _span(pairs, start, work)
        d, hidden, x = work.tiles[0, : high - low], work.tiles[1, : high - low], work.tiles[2, : high - low]
        _through_norm(d_pairs[low:high], pairs.first[low:high], norms[1], d)
        _gather(pairs, start, stop, x)
        _activate(x, norms[0], hidden)
        _through_linear(d, hidden, weight, d_pairs[low:high], work)
        _add_to_winners(pairs, start, stop, d_out, d_pairs[low:high])
        _through_relu(d_pairs[low:high], hidden, x, norms[0], work.sums)


@kernel
def gather_backward(
    pairs: Pairs, work: Work, norm: Float32, d_pairs: Float32, d_rows: Float32, d_shifts: Float32
) -> None:
    k = pairs.groups.shape[1]
    d = work.tiles[0, :k]
    for i in range(len(pairs.groups)):
        _gather(pairs, i, i + 1, d)
        _through_norm(d_pairs[i * k : (i + 1) * k], d, norm, d)
        for c in range(0, d.shape[1], LANES):
            total = zero()
            for j in range(k):
                accumulate(d_rows, (pairs.groups[i, j], c), load(d, (j, c)))
                total += load(d, (j, c))
            store(d_shifts, (i, c), total)
