"""What every rule runs. It sets the process up before NumPy loads, and then hands over to work.py."""

import argparse
import ctypes
import gc
import logging
import os
import signal
from pathlib import Path

from feast.pipeline.faults import exit_on_fault
from feast.pipeline.launch import ON_DEVICES
from feast.runtime.environment import leads
from feast.runtime.signals import STOP_SIGNALS
from preprocess.imports import lasting_imports

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def _tune_for_stages() -> None:
    # Each Dask worker has one core, and they are forked from this process, which must have no thread.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    # By default each freed array goes back to the system, and the next must be faulted in.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, 1 << 29)
        mallopt(_M_MMAP_THRESHOLD, 1 << 25)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in (("step", str), ("key", str), ("threads", int), ("srun", int), ("output", Path)):
        parser.add_argument(name, type=kind)
    job = parser.parse_args()
    # The other ranks wait for the leader to save; then they are killed.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL if leads() else signal.SIG_IGN)
    # Huge pages for large tensors save PyTorch about a tenth of a CPU step.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    logging.basicConfig(format="%(message)s")
    for package in ("feast", "preprocess"):
        logging.getLogger(package).setLevel(logging.INFO if leads() else logging.WARNING)
    if job.step not in ON_DEVICES:
        _tune_for_stages()
    with lasting_imports():
        from feast.pipeline.work import run_job

    with exit_on_fault():
        run_job(job.step, job.key, job.threads, job.srun, job.output)


if __name__ == "__main__":
    main()
    gc.freeze()  # spares a last search for garbage
