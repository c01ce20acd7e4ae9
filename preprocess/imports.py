"""A quicker start for short-lived processes."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# A stage's worker has one core. By default glibc gives each freed array back, and faults the next one in.
WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), 1),
    "MALLOC_TRIM_THRESHOLD_": 1 << 29,
    "MALLOC_MMAP_THRESHOLD_": 1 << 25,
}


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Modules last as long as the process, so searching them for garbage while it runs is wasted time."""
    atexit.register(_release_triton)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _release_triton() -> None:
    """Its bindings print a page of leaks if their objects outlive the exit. Other processes exit sooner."""
    if "triton" in sys.modules:
        gc.unfreeze()
