"""The steps of a plan as Snakemake sees them: one small output each, and the steps before."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from feast.pipeline.plan import Plan, needed_stages
from preprocess.cache.keys import key_of
from preprocess.stages.catalogue import STAGES

RUN_OUTPUTS = {
    "train": "training.json",
    "evaluate": "metrics.json",
    "evaluate_tta": "metrics-tta.json",
    "report": "report.html",
}
STATE = Path(".snakemake/feast-mamba")
LAST_CONFIG = STATE / "last-config.json"


@dataclass(frozen=True)
class Step:
    key: str
    output: Path
    stands_for: list[Path]  # the output is stale when one of these is gone
    reads: list[str]


def plan_steps(plan: Plan) -> dict[str, Step]:
    steps, stages = _stage_steps(plan), needed_stages(plan.config)
    reads = {"train": stages, "evaluate": ["train", *stages], "report": ["evaluate"]}
    if plan.config.evaluate.tta:
        reads |= {"evaluate_tta": reads["evaluate"], "report": ["evaluate", "evaluate_tta"]}
    if plan.encoder and plan.encoder.fetched and plan.encoder.weights:
        weights = plan.encoder.weights
        steps["fetch_encoder"] = Step(plan.encoder.key, weights.with_suffix(".json"), [weights], [])
        reads["train"] = [*stages, "fetch_encoder"]
    for name in reads:
        kept = [plan.run_folder / "model.safetensors"] if name == "train" else []
        steps[name] = Step(plan.run_key, plan.run_folder / RUN_OUTPUTS[name], kept, reads[name])
    return steps


def submission_steps(test_plan: Plan, train: Step) -> dict[str, Step]:
    steps, stages = _stage_steps(test_plan), needed_stages(test_plan.config)
    key = key_of(test_plan.run_key, [steps[name].key for name in stages], test_plan.config.evaluate.tta)
    archive = Step(key, test_plan.run_folder / f"submission-{key}.zip", [], ["train", *stages])
    return steps | {"train": train, "submission": archive}


def _stage_steps(plan: Plan) -> dict[str, Step]:
    steps = {}
    for name, stage in STAGES.items():
        if name != "sampling" or name in plan.config.stage_settings:  # its settings are Point Cloud Mamba's
            key, reads = plan.stage_key(name), [source.name for source in stage.reads]
            steps[name] = Step(
                key, plan.config.cache.root / name / f"{key}.json", plan.stage_paths(name), reads
            )
    return steps


def cross_validations(plans: Iterable[Plan]) -> dict[Path, list[Path]]:
    """The pooled metrics file, and the folds' own, of each config that is run on all its folds."""
    groups: dict[str, dict[int, Plan]] = {}
    for plan in plans:
        if plan.config.dataset.fold:
            rest = plan.config.model_dump_json(exclude={"dataset": {"fold"}})
            groups.setdefault(rest, {})[plan.config.dataset.fold] = plan
    pooled = {}
    for by_fold in groups.values():
        folds = [by_fold[fold] for fold in sorted(by_fold)]
        config = folds[0].config
        if len(folds) == config.source.folds:
            name = f"{config.preset}-{key_of([plan.run_key for plan in folds])}-folds"
            pooled[config.results.root / name / "metrics.json"] = [
                plan.run_folder / "metrics.json" for plan in folds
            ]
    return pooled


def frozen_plan_link(step: str, key: str) -> Path:
    return STATE / "jobs" / f"{step}-{key}.json"


def force_marker(step: str, key: str) -> Path:
    """Present while a forced job has yet to discard what it would otherwise reuse."""
    return frozen_plan_link(step, key).with_suffix(".force")
