"""What a rule runs. It sets the process up, and then hands over to work.py or prediction_job.py."""

import argparse
import logging
import os
import signal
from functools import partial
from pathlib import Path

from feast.pipeline.faults import exit_on_fault
from feast.runtime.environment import ignore_stray_ranks, leads
from feast.runtime.signals import STOP_SIGNALS
from preprocess.imports import lasting_imports


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in (("rule", str), ("key", str), ("threads", int), ("output", Path)):
        parser.add_argument(name, type=kind)
    job = parser.parse_args()
    ignore_stray_ranks()
    # The other ranks wait for the leader to save; then they are killed.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL if leads() else signal.SIG_IGN)
    # Huge pages for large tensors save PyTorch about a tenth of a CPU step.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    logging.basicConfig(format="%(message)s")
    for package in ("feast", "preprocess"):
        logging.getLogger(package).setLevel(logging.INFO if leads() else logging.WARNING)
    step = job.rule.removesuffix("_job")
    with lasting_imports():
        if step == "predict":
            from feast.pipeline.prediction_job import label_share as work
        else:
            from feast.pipeline.work import run_job

            work = partial(run_job, step)
    with exit_on_fault():
        work(job.key, job.threads, job.output)


if __name__ == "__main__":
    main()
