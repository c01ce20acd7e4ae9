"""What every rule runs: one step of a frozen plan."""

import argparse
import json
import logging
import os
import sys
from pathlib import Path

from feast.pipeline.image_encoder import fetch_encoder
from feast.pipeline.plan import Plan
from feast.pipeline.steps import force_marker, frozen_plan_link
from preprocess.errors import InputError
from preprocess.files import write_text
from preprocess.stages.build import build_stage
from preprocess.stages.catalogue import STAGES


def run_step(step: str, plan: Plan, threads: int, output: Path, forced: Path) -> None:
    """Each step imports only what it needs."""
    if step in STAGES:
        build_stage(plan.tasks(step), workers=threads, force=forced.exists())
        _write_json(output, {"stage": step, "shards": [path.name for path in plan.stage_paths(step)]})
    elif step == "fetch_encoder":
        assert plan.encoder and plan.encoder.weights
        fetch_encoder(plan.encoder.architecture, plan.encoder.weights)
        _write_json(output, {"architecture": plan.encoder.architecture})
    elif step == "train":
        from feast.training.checkpoints import discard_checkpoints
        from feast.training.trainer import train

        if forced.exists():
            discard_checkpoints(plan.run_folder)
            forced.unlink()  # a retry resumes
        _write_json(output, train(plan, threads))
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


def _write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in (("step", str), ("key", str), ("threads", int), ("output", Path)):
        parser.add_argument(name, type=kind)
    job = parser.parse_args()
    # Huge pages for large tensors save PyTorch about a tenth of a CPU step.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    logging.basicConfig(format="%(message)s")
    for package in ("feast", "preprocess"):
        logging.getLogger(package).setLevel(logging.INFO)
    plan = Plan.from_json(frozen_plan_link(job.step, job.key).read_text(encoding="utf-8"))
    forced = force_marker(job.step, job.key)
    try:
        run_step(job.step, plan, job.threads, job.output, forced)
    except InputError as error:
        sys.exit(f"error: {error}")
    forced.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
