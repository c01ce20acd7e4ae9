"""Farthest-point sampling against Open3D's: python -m benchmarks.farthest SCAN.bin"""

import argparse
from pathlib import Path

import numpy as np
import open3d

from benchmarks.timing import median_seconds
from preprocess.arrays import Float32
from preprocess.geometry.farthest import farthest_points


def compare(name: str, xyz: Float32) -> None:
    count = len(xyz) // 4
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz.astype(np.float64)))
    theirs = np.asarray(cloud.farthest_point_down_sample(count).points)  # from row 0, and in row order
    same = np.array_equal(xyz[np.sort(farthest_points(xyz, count, start=0))], theirs)
    seconds = median_seconds(lambda: farthest_points(xyz, count, start=0))
    open3d_seconds = median_seconds(lambda: cloud.farthest_point_down_sample(count))
    print(
        f"{name}, {len(xyz):,} points to {count:,}: {seconds * 1e3:.2f} ms; Open3D "
        f"{open3d_seconds * 1e3:.2f} ms ({open3d_seconds / seconds:.1f}x); same points: {same}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a KITTI .bin scan")
    scan = np.fromfile(parser.parse_args().scan, np.float32).reshape(-1, 4)[:, :3]
    random = np.random.default_rng(0)
    for size in 24_576, 1024:
        compare("scan", random.permutation(scan)[:size])
        compare("filled cube", random.random((size, 3), np.float32))


if __name__ == "__main__":
    main()
