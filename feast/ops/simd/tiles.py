"""Moving rows between large arrays and the small tiles that kernels work on."""

from feast.ops.simd.vector import LANES, accumulate, load, store, subroutine, zero
from preprocess.arrays import Float32, Int64


@subroutine
def clear(tile: Float32) -> None:
    for t in range(len(tile)):
        for column in range(0, tile.shape[1], LANES):
            store(tile, (t, column), zero())


@subroutine
def read_rows(source: Float32, rows: Int64, first_column: int, tile: Float32) -> None:
    for t, row in enumerate(rows):
        for column in range(0, tile.shape[1], LANES):
            store(tile, (t, column), load(source, (row, first_column + column)))


@subroutine
def write_rows(target: Float32, rows: Int64, first_column: int, tile: Float32) -> None:
    for t, row in enumerate(rows):
        for column in range(0, tile.shape[1], LANES):
            store(target, (row, first_column + column), load(tile, (t, column)))


@subroutine
def add_rows(target: Float32, rows: Int64, tile: Float32) -> None:
    for t, row in enumerate(rows):
        for column in range(0, tile.shape[1], LANES):
            accumulate(target, (row, column), load(tile, (t, column)))
