"""What every rule runs: one step of a frozen plan."""

import argparse
import errno
import json
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from filelock import FileLock

from feast.pipeline.image_encoder import fetch_encoder
from feast.pipeline.launch import RENDEZVOUS, launch, local_processes, rank_of_process
from feast.pipeline.plan import Plan
from feast.pipeline.steps import force_marker, frozen_plan_link
from preprocess.errors import BadShardError, InputError
from preprocess.files import write_text
from preprocess.stages.build import build_stage
from preprocess.stages.catalogue import STAGES

_log = logging.getLogger("feast.job")
_ON_DEVICES = ("train", "evaluate", "evaluate_tta", "submission")


def run_step(step: str, plan: Plan, threads: int, output: Path, forced: bool) -> None:
    """Each step imports only what it needs."""
    if step in STAGES:
        build_stage(plan.tasks(step), workers=threads, force=forced)
        write_text(output, "")
    elif step == "fetch_encoder":
        assert plan.encoder and plan.encoder.weights
        fetch_encoder(plan.encoder.architecture, plan.encoder.weights)
        write_text(output, "")
    elif step == "train":
        from feast.training.trainer import train

        summary = train(plan, threads)
        if _leads():
            _write_json(output, summary)
    elif step in _ON_DEVICES and not _leads():
        from feast.evaluation.evaluate import run_predictor

        run_predictor(plan, threads).assist()
    elif step in ("evaluate", "evaluate_tta"):
        from feast.evaluation.evaluate import evaluate, evaluate_augmented

        _write_json(output, (evaluate if step == "evaluate" else evaluate_augmented)(plan, threads))
    elif step == "submission":
        from feast.evaluation.submission import write_submission

        write_submission(plan, threads, output)
    else:
        from feast.report.page import render_report
        from feast.report.runs import render_runs

        write_text(output, render_report(plan.run_folder))
        write_text(plan.config.results.root / "index.html", render_runs(plan.config.results.root))


def mending(plan: Plan, work: Callable[[], None]) -> None:
    """Do the work, rebuilding each shard that it finds missing or damaged."""
    mended = set()
    while True:
        try:
            return work()
        except BadShardError as error:
            tasks = [task for task in plan.tasks(error.shard.parent.name) if task.path == error.shard]
            if error.shard in mended or not tasks:
                raise
            _log.warning("%s: rebuilding %s", error.fault, error.shard)
            mended.add(error.shard)
            mending(plan, partial(tasks[0].run, replace=True))
            if RENDEZVOUS in os.environ:  # the ranks cannot go back in step
                raise InputError(f"{error.shard} is rebuilt. Run snakemake again to go on.") from None


def _leads() -> bool:
    return RENDEZVOUS not in os.environ or rank_of_process()[0] == 0


def _write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1))


def _run(step: str, key: str, threads: int, srun: int, output: Path) -> None:
    plan = Plan.from_json(frozen_plan_link(step, key).read_text(encoding="utf-8"))
    forced, launched = force_marker(step, key), RENDEZVOUS in os.environ
    with ExitStack() as held:
        if step == "train" and not launched:
            from feast.training.checkpoints import discard_checkpoints

            # Two workflows with one results.root take turns; the second finds the run finished.
            held.enter_context(FileLock(plan.run_folder / "train.lock"))
            if forced.exists():
                discard_checkpoints(plan.run_folder)
                forced.unlink()  # a retry resumes
        if step in _ON_DEVICES and not launched:
            processes = srun or local_processes(plan.config.ops)
            if srun or processes > 1:
                share = threads if srun else max(threads // processes, 1)  # Slurm's count is for each task
                arguments = ["-m", __spec__.name, step, key, str(share), "0", "--", str(output)]
                sys.exit(launch(arguments, processes, share, on_every_node=bool(srun)))
        mending(plan, partial(run_step, step, plan, threads, output, forced.exists()))
    forced.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in (("step", str), ("key", str), ("threads", int), ("srun", int), ("output", Path)):
        parser.add_argument(name, type=kind)
    job = parser.parse_args()
    # The other ranks wait for the leader to save; then they are killed.
    signal.signal(signal.SIGTERM, signal.SIG_DFL if _leads() else signal.SIG_IGN)
    # Huge pages for large tensors save PyTorch about a tenth of a CPU step.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    logging.basicConfig(format="%(message)s")
    for package in ("feast", "preprocess"):
        logging.getLogger(package).setLevel(logging.INFO if _leads() else logging.WARNING)
    try:
        _run(job.step, job.key, job.threads, job.srun, job.output)
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        sys.exit(
            f"error: the disk or your quota is full ({error}). What was finished is kept. "
            "Make room (see `feast-mamba gc`), or move cache.root or results.root, and run again."
        )


if __name__ == "__main__":
    main()
