"""The steps of a plan as Snakemake sees them: one small output each, and the steps before."""

from dataclasses import dataclass
from pathlib import Path

from feast.pipeline.plan import Plan, needed_stages
from preprocess.stages.catalogue import STAGES

RUN_OUTPUTS = {"train": "training.json", "evaluate": "metrics.json", "report": "report.html"}
STATE = Path(".snakemake/feast-mamba")
LAST_CONFIG = STATE / "last-config.json"


@dataclass(frozen=True)
class Step:
    key: str
    output: Path
    stands_for: list[Path]  # the output is stale when one of these is gone
    reads: list[str]


def plan_steps(plan: Plan) -> dict[str, Step]:
    cache, steps = plan.config.cache.root, {}
    for name, stage in STAGES.items():
        key, shards = plan.stage_key(name), [shard.path(cache, name) for shard in plan.shards]
        steps[name] = Step(key, cache / name / f"{key}.json", shards, [source.name for source in stage.reads])
    stages = needed_stages(plan.config)
    reads = {"train": stages, "evaluate": ["train", *stages], "report": ["evaluate"]}
    if plan.encoder and plan.encoder.fetched and plan.encoder.weights:
        weights = plan.encoder.weights
        steps["fetch_encoder"] = Step(plan.encoder.key, weights.with_suffix(".json"), [weights], [])
        reads["train"] = [*stages, "fetch_encoder"]
    for name, output in RUN_OUTPUTS.items():
        kept = [plan.run_folder / "model.safetensors"] if name == "train" else []
        steps[name] = Step(plan.run_key, plan.run_folder / output, kept, reads[name])
    return steps


def frozen_plan_link(step: str, key: str) -> Path:
    return STATE / "jobs" / f"{step}-{key}.json"


def force_marker(step: str, key: str) -> Path:
    """Present while a forced job has yet to discard what it would otherwise reuse."""
    return frozen_plan_link(step, key).with_suffix(".force")
