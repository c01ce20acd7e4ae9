"""What the Triton convolution derives from a table of neighbours. Every count stays on the device."""

from dataclasses import dataclass
from functools import cached_property

import torch
import triton
import triton.language as tl
from torch import Tensor

from feast.ops.on_triton.launch import launch

TILE = 64  # the fewest rows that Hopper's tensor cores take; more would share fewer taps
TAPS = tl.constexpr(27)


@dataclass(frozen=True)
class Tiles:
    """Rows sorted by which taps they have, so that a tile needs few. Slots past its count are unset."""

    rows: Tensor  # [N] int64
    counts: Tensor  # [tiles] taps that any row of the tile has
    taps: Tensor  # [tiles, 27] those taps
    sources: Tensor  # [tiles, 27, TILE] for each of them, each row's neighbour or -1


@dataclass(frozen=True)
class TapPairs:
    """For each tap, the rows that have it, ascending. Places past its count are unset."""

    counts: Tensor  # [27]
    targets: Tensor  # [27, N]
    sources: Tensor  # [27, N]


class ConvPlan:
    def __init__(self, table: Tensor) -> None:
        self._table, self._tile_count = table.contiguous(), triton.cdiv(len(table), TILE)
        self._keys, self._tallies = table.new_empty(len(table)), table.new_empty(27, self._tile_count)
        launch(survey_kernel, (self._tile_count,), self._table, self._keys, self._tallies, len(table), TILE)

    @cached_property
    def tiles(self) -> Tiles:
        table, count = self._table, self._tile_count
        rows = self._keys.argsort(stable=True)
        counts, taps, sources = (table.new_empty(count, *shape) for shape in ((), (27,), (27, TILE)))
        launch(tiles_kernel, (count,), table, rows, counts, taps, sources, len(table), TILE)
        return Tiles(rows, counts, taps, sources)

    @cached_property
    def pairs(self) -> TapPairs:
        table, ends = self._table, self._tallies.cumsum(1, dtype=torch.int32)
        counts, (targets, sources) = table.new_empty(27), (table.new_empty(27, len(table)) for _ in range(2))
        launch(pairs_kernel, (self._tile_count,), table, ends, counts, targets, sources, len(table), TILE)
        return TapPairs(counts, targets, sources)


@triton.jit
def _tile_places(TILE: tl.constexpr) -> tl.tensor:
    return tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)


@triton.jit
def _table_rows(table: tl.tensor, rows: tl.tensor, live: tl.tensor) -> tl.tensor:
    """[rows, 32], padded with -1."""
    taps = tl.arange(0, 32)[None, :]
    return tl.load(table + rows[:, None] * TAPS + taps, live[:, None] & (taps < TAPS), other=-1)


@triton.jit(do_not_specialize=["size"])
def survey_kernel(
    table: tl.tensor, keys: tl.tensor, tallies: tl.tensor, size: tl.tensor, TILE: tl.constexpr
) -> None:
    """Each row's sort key, and how many of TILE consecutive rows have each tap."""
    rows, taps = _tile_places(TILE), tl.arange(0, 32)
    present = (_table_rows(table, rows, rows < size) >= 0).to(tl.int32)
    # A scan's neighbours are mostly level, so the rarer taps above and below take the high bits.
    bits = (taps % 3 + 2) % 3 * 9 + taps // 3
    key = tl.sum(present << bits[None, :], axis=1)
    # A key's rank in the Gray code, in which consecutive keys differ by one tap.
    for power in tl.static_range(5):
        key ^= key >> (1 << power)
    tl.store(keys + rows, key, rows < size)
    tl.store(tallies + taps * tl.num_programs(0) + tl.program_id(0), tl.sum(present, axis=0), taps < TAPS)


@triton.jit(do_not_specialize=["size"])
def tiles_kernel(
    table: tl.tensor,
    rows: tl.tensor,
    counts: tl.tensor,
    taps: tl.tensor,
    sources: tl.tensor,
    size: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    tile, places = tl.program_id(0).to(tl.int64), _tile_places(TILE)
    neighbours = _table_rows(table, tl.load(rows + places, places < size, other=0), places < size)
    used = tl.max(neighbours, axis=0) >= 0
    slots = tile * TAPS + tl.cumsum(used.to(tl.int32), axis=0) - 1
    tl.store(counts + tile, tl.sum(used.to(tl.int32), axis=0))
    tl.store(taps + slots, tl.arange(0, 32), used)
    tl.store(sources + slots[None, :] * TILE + tl.arange(0, TILE)[:, None], neighbours, used[None, :])


@triton.jit(do_not_specialize=["size"])
def pairs_kernel(
    table: tl.tensor,
    ends: tl.tensor,
    counts: tl.tensor,
    targets: tl.tensor,
    sources: tl.tensor,
    size: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """`ends` [27, tiles] is the running sum of the survey's tallies."""
    tile, tiles, rows, taps = tl.program_id(0), tl.num_programs(0), _tile_places(TILE), tl.arange(0, 32)
    neighbours = _table_rows(table, rows, rows < size)
    present = (neighbours >= 0).to(tl.int32)
    end = tl.load(ends + taps * tiles + tile, taps < TAPS, other=0)
    first = taps.to(tl.int64) * size + end - tl.sum(present, axis=0)
    places = first[None, :] + tl.cumsum(present, axis=0) - 1
    tl.store(targets + places, rows[:, None].to(tl.int32), neighbours >= 0)
    tl.store(sources + places, neighbours, neighbours >= 0)
    # Triton 3.9's interpreter cannot mask with `&` of a block and a scalar.
    tl.store(counts + taps, end, taps < tl.where(tile == tiles - 1, TAPS, 0))
