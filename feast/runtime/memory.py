"""By default, glibc gives freed arrays back to the system, and the next scan faults them in again."""

import ctypes
import os
import platform

from preprocess.imports import WORKER_ENVIRONMENT

_PARAMETERS = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}  # as mallopt(3) numbers them


def keep_freed_memory() -> None:
    """As a stage's worker does, unless the user has set these variables."""
    if platform.libc_ver()[0] == "glibc" and not _PARAMETERS.keys() & os.environ.keys():
        for name, number in _PARAMETERS.items():
            ctypes.CDLL(None).mallopt(number, WORKER_ENVIRONMENT[name])
