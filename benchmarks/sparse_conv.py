"""Submanifold convolution against spconv on one core. Both sides reuse their pair lists."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch

from benchmarks.held_out import read_xyz, scan_files, sequences
from benchmarks.scan import COMPARED, comparison, pass_milliseconds
from benchmarks.table import Table
from feast.ops.sparse_conv import NeighbourTable, submanifold_conv
from preprocess.arrays import Int32
from preprocess.geometry.voxels import voxelize
from tests.ops.dense_oracle import neighbour_table

VOXEL_SIZE = 0.05
WIDTHS_BY_LEVEL = [(16, 32), (64,), (128,), (192,), (256,)]  # `base`, and the finest level of `small`


def compare_level(level_cells: Int32, widths: tuple[int, ...]) -> Iterator[list[str]]:
    from benchmarks.spconv_peer import SpconvConvolution

    cells = torch.from_numpy(level_cells - level_cells.min(axis=0))
    convolve = partial(submanifold_conv, neighbours=NeighbourTable(neighbour_table(cells)), backend="numba")
    for width in widths:
        inputs = [torch.randn(len(cells), width), torch.randn(27, width, width)]
        ours = pass_milliseconds(convolve, inputs)
        theirs = pass_milliseconds(SpconvConvolution(cells, width, width), inputs)
        yield [f"{len(cells):,}", str(width), *comparison(ours, theirs)]


def measure(root: Path) -> list[Table]:
    if not find_spec("spconv"):
        print("sparse_conv is passed over: its peer, spconv, needs Python 3.13.")
        return []
    torch.manual_seed(0)
    levels = voxelize(read_xyz(scan_files(sequences(root)[-1])[0]), VOXEL_SIZE, len(WIDTHS_BY_LEVEL)).levels
    rows = [
        row
        for level, widths in zip(levels, WIDTHS_BY_LEVEL, strict=True)
        for row in compare_level(level.cells, widths)
    ]
    return [Table("Submanifold convolution against spconv, in ms", ["voxels", "width", *COMPARED], rows)]
