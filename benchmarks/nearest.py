"""Nearest neighbours against SciPy's cKDTree, build and query: python -m benchmarks.nearest SCAN.bin"""

import argparse
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.timing import median_seconds
from preprocess.arrays import Float32
from preprocess.geometry.nearest import nearest_neighbours
from preprocess.geometry.voxels import voxelize


def compare(name: str, points: Float32, k: int) -> None:
    seconds = median_seconds(lambda: nearest_neighbours(points, k))
    scipy_seconds = median_seconds(lambda: cKDTree(points).query(points, k + 1))  # it finds the point itself
    print(
        f"{name}, {len(points):,} points, k = {k}: {seconds * 1e3:.1f} ms; "
        f"cKDTree {scipy_seconds * 1e3:.1f} ms ({scipy_seconds / seconds:.1f}x)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a KITTI .bin scan")
    parser.add_argument("--voxel-size", type=float, default=0.05, help="metres")
    parser.add_argument("-k", type=int, default=16, help="neighbours of each point")
    arguments = parser.parse_args()
    xyz = np.fromfile(arguments.scan, np.float32).reshape(-1, 4)[:, :3]
    centroids = voxelize(xyz, arguments.voxel_size, 1).levels[0].centroids
    compare("centroids in Z-order", centroids, arguments.k)
    compare("shuffled centroids", np.random.default_rng(0).permutation(centroids), arguments.k)
    compare("raw scan", xyz, arguments.k)


if __name__ == "__main__":
    main()
