"""Measure us beside the peers, and print the tables of docs/benchmarks.md."""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

# Each is a module here with `measure(root: Path) -> list[Table]`.
BENCHMARKS = [
    "geometry",
    "spatial_order",
    "occlusion",
    "cache",
    "loader",
    "scan",
    "sparse_conv",
    "forward",
    "baselines",
    "quick",
    "predict",
    "scale",
]
ON_REQUEST = ["predict_large", "gpu_work", "gpu_instructions"]
_ON_TWO_CORES = ["scale"]  # it starts its own processes
# PyTorch follows the first two.
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def cpu_name() -> str:
    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    facts = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    # A virtual machine often gives every generation the same name.
    generation = [f"{name} {facts[name]}" for name in ("cpu family", "model") if name in facts]
    return ", ".join([facts.get("model name", platform.machine()), *generation])


def run(name: str, root: Path) -> bool:
    """In a fresh process, so that no benchmark inherits another's threads, memory or warm caches."""
    cores, limits = (2, {}) if name in _ON_TWO_CORES else (1, dict.fromkeys(_THREAD_LIMITS, "1"))
    command = [sys.executable, "-m", "benchmarks.worker", name, str(cores), str(root)]
    return subprocess.run(command, env=os.environ | limits).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("root", type=Path, metavar="ROOT", help="SemanticKITTI, whole or in part")
    parser.add_argument(
        "--only", nargs="+", choices=BENCHMARKS + ON_REQUEST, metavar="NAME", help="of %(choices)s"
    )
    arguments = parser.parse_args()
    if not any(arguments.root.glob("dataset/sequences/*/velodyne/*.bin")):
        sys.exit(
            f"error: there are no scans in {arguments.root}/dataset/sequences/NN/velodyne. "
            "Name a folder with SemanticKITTI, whole or in part: make bench ROOT=/data/kitti"
        )
    print(f"## {cpu_name()}\n", flush=True)
    if failed := [name for name in arguments.only or BENCHMARKS if not run(name, arguments.root.absolute())]:
        sys.exit(f"error: not measured: {', '.join(failed)}")


if __name__ == "__main__":
    main()
