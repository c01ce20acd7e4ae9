"""Spatial orders against the literal loop: python -m benchmarks.spatial_order SCAN.bin"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import median_seconds
from preprocess.geometry.spatial_order import literal_spatial_order, spatial_order
from preprocess.geometry.voxels import voxelize


def compare_on_scan(scan: Path, voxel_size: float) -> None:
    level = voxelize(np.fromfile(scan, np.float32).reshape(-1, 4)[:, :3], voxel_size, 1).levels[0]
    arguments = (level.centroids, level.counts, len(level.counts) // 2)
    for rank in (1, 2):
        seconds = median_seconds(partial(spatial_order, *arguments, rank=rank))
        began = time.perf_counter()  # once only: it takes seconds and has nothing to warm up
        expected = literal_spatial_order(*arguments, rank=rank)
        literal_seconds = time.perf_counter() - began
        identical = np.array_equal(spatial_order(*arguments, rank=rank), expected)
        print(
            f"scan, {len(expected):,} voxels, rank {rank}: {seconds * 1e3:.1f} ms; "
            f"literal loop {literal_seconds:.1f} s ({literal_seconds / seconds:.0f}x); identical: {identical}"
        )


def time_regular_grids() -> None:
    solid = np.ones((100, 100, 100), np.bool_)
    room = np.pad(np.zeros((398, 298, 98), np.bool_), 1, constant_values=True)
    for name, occupied in {"plane": np.ones((300, 300, 1), np.bool_), "room": room, "solid": solid}.items():
        centroids = np.argwhere(occupied).astype(np.float32)
        counts = np.ones(len(centroids), np.int32)
        for rank in (1, 2):
            seconds = median_seconds(partial(spatial_order, centroids, counts, 0, rank=rank), repeats=3)
            print(f"{name}, {len(counts):,} voxels, rank {rank}: {seconds * 1e3:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a KITTI .bin scan")
    parser.add_argument("--voxel-size", type=float, default=0.05, help="metres")
    arguments = parser.parse_args()
    compare_on_scan(arguments.scan, arguments.voxel_size)
    time_regular_grids()


if __name__ == "__main__":
    main()
