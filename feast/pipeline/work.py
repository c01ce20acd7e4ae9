"""The work of a job: one step of a frozen plan."""

import json
import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock

from feast.config.runs import checkpoint_path
from feast.pipeline.allocation import srun_tasks, threads_of_rank, try_device
from feast.pipeline.launch import launch, local_processes
from feast.pipeline.plan import Plan
from feast.pipeline.steps import STATE, force_marker, frozen_plan_link
from feast.runtime.environment import is_rank, leads
from preprocess.cache.local_copy import local_folder
from preprocess.errors import BadShardError, InputError
from preprocess.files import whole_folder, write_text
from preprocess.imports import lasting_imports
from preprocess.stages.build import build_stage

_ON_DEVICES = ("train", "evaluate", "evaluate_tta", "submission")
_WEIGHTS_KEY = "weights-key.txt"
_log = logging.getLogger("feast.job")


def run_step(step: str, plan: Plan, threads: int, output: Path, forced: bool) -> None:
    """Each step imports only what it needs."""
    run = plan.run_folder
    if step in plan.config.all_stages:
        with lasting_imports():
            import preprocess.cache.writer
            import preprocess.stages.cluster  # noqa: F401
        build_stage(plan.tasks(step), workers=threads, force=forced, scheduler=plan.config.cache.scheduler)
        write_text(output, "")
    elif step == "fetch_encoder":
        assert plan.config.encoder
        plan.config.encoder.fetch()
        write_text(output, "")
    elif step == "train":
        from feast.training.trainer import train

        train(replace(plan, copies=local_folder(plan.config.cache.local)), run, threads)
    elif step in _ON_DEVICES and not leads():
        from feast.evaluation.evaluate import run_predictor

        run_predictor(plan, run, threads).assist()
    elif step in ("evaluate", "evaluate_tta"):
        from feast.evaluation.evaluate import evaluate, evaluate_augmented

        scores = (evaluate if step == "evaluate" else evaluate_augmented)(plan, run, threads)
        write_text(output, json.dumps(scores, indent=1))
    else:
        from feast.evaluation.submission import write_submission

        write_submission(plan, run, threads, output)


def with_repairs(plan: Plan, work: Callable[[], None]) -> None:
    """Do the work, rebuilding each shard that it finds missing or damaged."""
    rebuilt = set()
    while True:
        try:
            return work()
        except BadShardError as error:
            tasks = [task for task in plan.tasks(error.shard.parent.name) if task.path == error.shard]
            if error.shard in rebuilt or not tasks:
                raise
            _log.warning("%s: rebuilding %s", error.fault, error.shard)
            rebuilt.add(error.shard)
            with_repairs(plan, partial(tasks[0].run, replace=True))
            if is_rank():  # the ranks cannot go back in step
                raise InputError(f"{error.shard} is rebuilt. Run snakemake again to go on.") from None


def _copy_twin_checkpoints(plan: Plan) -> None:
    """A run that differs only in its preset's name, or in how it is scored, has done this training."""
    run = plan.run_folder
    if (run / _WEIGHTS_KEY).exists():
        return
    for key in sorted(plan.config.results.root.glob(f"*/{_WEIGHTS_KEY}")):
        if key.read_text() == plan.weights_key and checkpoint_path(key.parent, "last").exists():
            _log.info("taking the checkpoints of %s, which has the same weights", key.parent)
            for name in ("tensorboard", "checkpoints"):
                with whole_folder(run / name, replace=True) as draft:
                    # Last before best, the reverse of how a twin that is still training writes them
                    for file in sorted((key.parent / name).glob("[!.]*"), reverse=True):
                        shutil.copy(file, draft)
            return


@contextmanager
def _own_run(plan: Plan, forced: Path) -> Iterator[None]:
    """Two workflows with one results.root take turns; the second finds the run finished."""
    from feast.training.checkpoints import discard_checkpoints

    with FileLock(plan.run_folder / "train.lock"):
        if forced.exists():
            discard_checkpoints(plan.run_folder)
            forced.unlink()  # a retry resumes
        else:
            _copy_twin_checkpoints(plan)
        write_text(plan.run_folder / _WEIGHTS_KEY, plan.weights_key)
        yield


def run_job(step: str, key: str, threads: int, output: Path) -> None:
    plan, forced = Plan.read(frozen_plan_link(step, key)), force_marker(step, key)
    with _own_run(plan, forced) if step == "train" and not is_rank() else nullcontext():
        if step in _ON_DEVICES and not is_rank():
            srun = srun_tasks()
            processes = srun or local_processes(plan.config.ops)
            threads = threads_of_rank(threads, processes, by_srun=bool(srun))
            if srun or processes > 1:
                arguments = ["-m", "feast.pipeline.job", step, key, str(threads), "--", str(output)]
                sys.exit(launch(arguments, processes, threads, STATE, on_every_node=bool(srun)))
        if step in _ON_DEVICES:
            try_device(plan.config.ops)
        with_repairs(plan, partial(run_step, step, plan, threads, output, forced.exists()))
    forced.unlink(missing_ok=True)
