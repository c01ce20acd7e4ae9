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


def run_step(step: str, plan: Plan, threads: int, forced: Path) -> str:
    """Do the step and return the text of its output. Each imports only what it needs."""
    if step in STAGES:
        settings = plan.config.stage_settings
        build_stage(step, plan.shards, plan.dataset, settings, workers=threads, force=forced.exists())
        shards = [shard.path(Path(), step).name for shard in plan.shards]
        return json.dumps({"stage": step, "shards": shards}, indent=1)
    if step == "fetch_encoder":
        assert plan.encoder and plan.encoder.weights
        fetch_encoder(plan.encoder.architecture, plan.encoder.weights)
        return json.dumps({"architecture": plan.encoder.architecture})
    if step == "train":
        from feast.training.checkpoints import discard_checkpoints
        from feast.training.trainer import train

        if forced.exists():
            discard_checkpoints(plan.run_folder)
            forced.unlink()  # a retry resumes
        return json.dumps(train(plan, threads), indent=1)
    if step == "evaluate":
        from feast.evaluation.evaluate import evaluate

        return json.dumps(evaluate(plan, threads), indent=1)
    from feast.report.page import render_report

    return render_report(plan.run_folder)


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
        write_text(job.output, run_step(job.step, plan, job.threads, forced))
    except InputError as error:
        sys.exit(f"error: {error}")
    forced.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
