"""`feast-mamba predict` on a large cloud: copies of one real scan, side by side, in map coordinates."""

import argparse
import math
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SPACING, ORIGIN = 100.0, (500_000.0, 5_400_000.0, 300.0)


def write_cloud(path: Path, scan: Path, count: int) -> None:
    points = np.fromfile(scan, np.float32).reshape(-1, 4)
    cloud = np.lib.format.open_memmap(path, "w+", np.float64, (count, 4))
    across = math.isqrt(count // len(points)) + 1
    for copy, start in enumerate(range(0, count, len(points))):
        shift = np.array([*ORIGIN, 0]) + SPACING * np.array([*divmod(copy, across), 0, 0])
        cloud[start : start + len(points)] = (points + shift)[: count - start]
    cloud.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("scan", type=Path, help="a KITTI .bin")
    parser.add_argument("--millions", type=int, nargs="+", default=[5, 50], help="ascending")
    arguments = parser.parse_args()
    for millions in arguments.millions:
        with tempfile.TemporaryDirectory() as folder:
            write_cloud(cloud := Path(folder) / "cloud.npy", arguments.scan, millions * 10**6)
            command = [Path(sys.executable).with_name("feast-mamba"), "predict", arguments.run, cloud]
            start = time.perf_counter()
            subprocess.run([*command, "--out", Path(folder) / "out"], check=True, capture_output=True)
            seconds, peak = (
                time.perf_counter() - start,
                resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss,
            )
            print(f"{millions} million points: {seconds:.0f} s, {peak / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
