"""Submanifold convolution against spconv on one core. Both sides reuse their pair lists."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.scan import comparison, pass_milliseconds
from benchmarks.timing import median_seconds
from feast.ops.backend import set_threads
from feast.ops.sparse_conv import NeighbourTable, submanifold_conv
from preprocess.arrays import Float32, Int32
from preprocess.geometry.voxels import voxelize
from tests.ops.spconv_oracle import SpconvConvolution, neighbour_table

VOXEL_SIZE = 0.05
WIDTHS_BY_LEVEL = [(8, 32), (16, 64), (128,), (256,), (384,)]


def synthetic_surface() -> Float32:
    """Rolling ground, sampled more thinly with distance."""
    random = np.random.default_rng(0)
    ground = (3 + random.exponential(8, 120_000)) * np.exp(2j * np.pi * random.random(120_000))
    return np.stack([ground.real, ground.imag, np.sin(ground.real / 3)], axis=1).astype(np.float32)


def compare_level(level_cells: Int32, widths: tuple[int, ...], repeats: int) -> None:
    cells = torch.from_numpy(level_cells - level_cells.min(axis=0))
    table = neighbour_table(cells)
    listing = 1e3 * median_seconds(lambda: NeighbourTable(table).pairs, repeats)
    print(
        f"{len(cells)} voxels, {(table >= 0).sum() / len(cells):.1f} taps each; pair lists {listing:.1f} ms"
    )
    convolve = partial(submanifold_conv, neighbours=NeighbourTable(table), backend="numba")
    for width in widths:
        inputs = [torch.randn(len(cells), width), torch.randn(27, width, width)]
        ours = pass_milliseconds(convolve, inputs, repeats)
        theirs = pass_milliseconds(SpconvConvolution(cells, width, width), inputs, repeats)
        print(f"  width {width}: {comparison(ours, theirs)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "scan", nargs="?", type=Path, help="a KITTI .bin scan; without it, a synthetic surface"
    )
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    set_threads(1)  # spconv is wrong on more
    torch.manual_seed(0)
    xyz = (
        np.fromfile(arguments.scan, np.float32).reshape(-1, 4)[:, :3]
        if arguments.scan
        else synthetic_surface()
    )
    levels = voxelize(xyz, VOXEL_SIZE, len(WIDTHS_BY_LEVEL)).levels
    for level, widths in zip(levels, WIDTHS_BY_LEVEL, strict=True):
        compare_level(level.cells, widths, arguments.repeats)
    print(f"threads: {torch.get_num_threads()}")


if __name__ == "__main__":
    main()
