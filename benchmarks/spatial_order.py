"""FEAST's spatial orders against their definition, and on the regular shapes where ties abound."""

import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.held_out import THINNING, read_xyz, scan_files, sequences
from benchmarks.table import Table
from benchmarks.timing import median_seconds
from preprocess.arrays import Float32
from preprocess.geometry.spatial_order import literal_spatial_order, spatial_order
from preprocess.geometry.voxels import voxelize
from preprocess.stages.serialize import first_voxel

VOXEL_SIZE = 0.05


def regular_shapes() -> dict[str, Float32]:
    """A point at the centre of each voxel."""
    room = np.pad(np.zeros((598, 548, 148), np.bool_), 1, constant_values=True)
    shapes = {"flat grid": np.ones((300, 300, 1)), "solid grid": np.ones((100, 100, 100)), "empty room": room}
    return {
        name: ((np.argwhere(cells) + 0.5) * VOXEL_SIZE).astype(np.float32) for name, cells in shapes.items()
    }


def row(name: str, xyz: Float32, *, literal: bool) -> list[str]:
    level = voxelize(xyz, VOXEL_SIZE, 1).levels[0]
    arguments, voxels = (level.centroids, level.counts, first_voxel(level, 0)), len(level.counts)
    seconds, gains = [], []
    for rank in (1, 2):
        seconds.append(median_seconds(partial(spatial_order, *arguments, rank=rank), repeats=3))
        if literal:
            began = time.perf_counter()  # once only: it takes seconds and has nothing to warm up
            expected = literal_spatial_order(*arguments, rank=rank)
            gains.append((time.perf_counter() - began) / seconds[-1])
            np.testing.assert_array_equal(spatial_order(*arguments, rank=rank), expected)
    return [
        name,
        f"{voxels:,}",
        ", ".join(f"{1e3 * one:.3g}" for one in seconds),
        ", ".join(f"{1e9 * one / voxels:.0f}" for one in seconds),
        ", ".join(f"{gain:,.0f}x" for gain in gains),
    ]


def measure(root: Path) -> list[Table]:
    scan = read_xyz(scan_files(sequences(root)[0])[0])
    rows = [row(f"1/{THINNING} scan", scan[::THINNING], literal=True), row("scan", scan, literal=True)]
    rows += [row(name, xyz, literal=False) for name, xyz in regular_shapes().items()]
    columns = ["input", "voxels", "ms", "ns a voxel", "against the literal loop"]
    return [Table("One spatial order: nearest, next-nearest", columns, rows)]
