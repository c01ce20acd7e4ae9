"""The steps of a plan as Snakemake sees them: one small output each, and the steps before."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from feast.pipeline.plan import Plan
from preprocess.cache.keys import key_of
from preprocess.extensions import Component
from preprocess.files import point_link
from preprocess.stages.shards import Shard

RUN_OUTPUTS = {
    "train": "training.json",
    "evaluate": "metrics.json",
    "evaluate_tta": "metrics-tta.json",
    "report": "report.html",
}
STATE = Path(".snakemake/feast-mamba")
LAST_CONFIG = STATE / "last-config.json"
_DONE = STATE / "done"
_SHARDS_PER_JOB, _FRAMES_PER_JOB = 16, 2048


@dataclass(frozen=True, eq=False)
class Step:
    """One job."""

    name: str
    key: str
    plan: Plan
    output: Path
    stands_for: list[Path]  # cache entries; the output is stale when one is gone
    reads: list["Step"]

    @property
    def fills_cache(self) -> bool:
        return self.output.parent == _DONE


def plan_steps(plan: Plan) -> list[Step]:
    stages, run = _stage_steps(plan), _run_folder(plan)
    cached, fetched = needed(stages), []
    if (encoder := plan.encoder) and encoder.fetched and encoder.weights:
        fetched = [_cache_step("fetch_encoder", encoder.key, plan, [encoder.weights], [])]

    def run_step(name: str, reads: list[Step]) -> Step:
        return Step(name, plan.run_key, plan, run / RUN_OUTPUTS[name], [], reads)

    train = run_step("train", cached + fetched)
    names = ["evaluate", "evaluate_tta"] if plan.config.evaluate.tta else ["evaluate"]
    scores = [run_step(name, [train, *cached]) for name in names]
    clouds = [step for step in stages if step.name == "ingest"]  # for the pictures
    return [*stages, *fetched, train, *scores, run_step("report", [*scores, *clouds])]


def submission_steps(test_plan: Plan, train: Step) -> list[Step]:
    stages = needed(_stage_steps(test_plan))
    key = key_of(test_plan.run_key, [step.key for step in stages], test_plan.config.evaluate.tta)
    archive = _run_folder(test_plan) / f"submission-{key}.zip"
    return [*stages, Step("submission", key, test_plan, archive, [], [train, *stages])]


def needed(steps: Iterable[Step]) -> list[Step]:
    """The steps of the stages that their model reads."""
    return [step for step in steps if step.name in step.plan.config.needed_stages]


def _run_folder(plan: Plan) -> Path:
    """Snakemake takes any braces in a path for a wildcard, so it reaches such a root by a link."""
    root = plan.config.results.root
    if not set("{}") & set(str(root)):
        return plan.run_folder
    root.mkdir(parents=True, exist_ok=True)
    point_link(link := STATE / f"results-{key_of(str(root))}", root)
    return link / plan.run_folder.name


def _stage_steps(plan: Plan) -> list[Step]:
    steps: list[Step] = []
    for shards in _parts(plan.shards):
        part, made = replace(plan, shards=shards, splits={}), dict[str, Step]()
        for name, one in plan.config.all_stages.items():
            if one.settings or one.stage.settings is Component:  # or else only another model can set it up
                reads = [made[source.name] for source in one.stage.reads]
                made[name] = _cache_step(name, part.stage_key(name), part, part.stage_paths(name), reads)
        steps += made.values()
    return steps


def _parts(shards: list[Shard]) -> list[list[Shard]]:
    """A large dataset is built by several jobs, which a cluster spreads over its nodes."""
    parts: list[list[Shard]] = [[]]
    for shard in shards:
        if len(parts[-1]) >= _SHARDS_PER_JOB and sum(len(one.frames) for one in parts[-1]) >= _FRAMES_PER_JOB:
            parts.append([])
        parts[-1].append(shard)
    return parts


def _cache_step(name: str, key: str, plan: Plan, stands_for: list[Path], reads: list[Step]) -> Step:
    # Snakemake deletes a job's output as it starts, so that file must not lie in a cache that others share.
    return Step(name, key, plan, _DONE / f"{name}-{key}", stands_for, reads)


def cross_validations(plans: Iterable[Plan]) -> dict[Path, list[Path]]:
    """The pooled metrics file, and the folds' own, of each config that is run on all its folds."""
    groups: dict[str, dict[int, Plan]] = {}
    for plan in plans:
        if plan.config.dataset.fold:
            rest = plan.config.model_dump_json(exclude={"name": True, "dataset": {"fold"}})
            groups.setdefault(rest, {})[plan.config.dataset.fold] = plan
    pooled = {}
    for by_fold in groups.values():
        folds = [by_fold[fold] for fold in sorted(by_fold)]
        config = folds[0].config
        if len(folds) == config.source.folds:
            name = f"{config.preset}-{key_of([plan.run_key for plan in folds])}-folds"
            pooled[_run_folder(folds[0]).with_name(name) / "metrics.json"] = [
                _run_folder(plan) / "metrics.json" for plan in folds
            ]
    return pooled


def frozen_plan_link(step: str, key: str) -> Path:
    return STATE / "jobs" / f"{step}-{key}.json"


def force_marker(step: str, key: str) -> Path:
    """Present while a forced job has yet to discard what it would otherwise reuse."""
    return frozen_plan_link(step, key).with_suffix(".force")
