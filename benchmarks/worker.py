"""The process in which the driver runs one benchmark."""

import os
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path


def pin(cores: int) -> None:
    if not hasattr(os, "sched_setaffinity"):  # macOS has only the thread limits
        return
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < cores:
        sys.exit(f"error: this benchmark needs {cores} cores, and has {len(allowed)}.")
    os.sched_setaffinity(0, allowed[-cores:])


if __name__ == "__main__":
    name, cores, root = sys.argv[1:]
    pin(int(cores))  # before any library sizes its thread pool
    with redirect_stdout(sys.stderr):  # the output is the tables alone
        tables = import_module(f"benchmarks.{name}").measure(Path(root))
    print(*tables, sep="\n", end="\n")
