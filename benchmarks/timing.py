"""The stopwatches of the benchmarks."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path


def median_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """Median wall time after one warm-up call, which absorbs compilation and cold caches."""
    work()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def peak_gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def run_command(folder: Path, program: str, *arguments: str) -> tuple[float, float]:
    """Seconds that a program of this environment takes, and the peak memory of its largest process in GB."""
    command, start = [Path(sys.executable).with_name(program), *arguments], time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            raise SystemExit(f"{output.read()}\n{program} {' '.join(arguments)} failed")
    return time.perf_counter() - start, peak_gigabytes(usage)
