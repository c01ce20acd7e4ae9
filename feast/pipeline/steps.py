"""The steps of a plan as Snakemake sees them: one small output each. The rules say which reads which."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
DONE = STATE / "done"
_SHARDS_PER_JOB, _FRAMES_PER_JOB = 16, 2048


@dataclass(frozen=True, eq=False)
class Step:
    """One job."""

    name: str
    key: str
    plan: Plan  # for a stage, of just this job's shards
    output: Path
    stands_for: Sequence[Path] = ()  # cache entries

    @cached_property
    def is_cached(self) -> bool:
        """Its output does not tell: entries are deleted, and other workflows build them."""
        return bool(self.stands_for) and all(path.exists() for path in self.stands_for)

    @cached_property
    def targets(self) -> set[str]:
        """The names that ask for it."""
        is_needed = self.name in self.plan.config.needed_stages
        return {self.name, "preprocess"} if is_needed else {self.name}


def plan_steps(plan: Plan) -> list[Step]:
    steps, run = _stage_steps(plan), _run_folder(plan)
    if (encoder := plan.config.encoder) and encoder.fetched and encoder.weights:
        steps.append(_cache_step("fetch_encoder", encoder.key, plan, [encoder.weights]))
    names = [name for name in RUN_OUTPUTS if plan.config.evaluate.tta or name != "evaluate_tta"]
    return [*steps, *(Step(name, plan.run_key, plan, run / RUN_OUTPUTS[name]) for name in names)]


def submission_steps(test_plan: Plan) -> list[Step]:
    stages = needed(_stage_steps(test_plan))
    key = key_of(test_plan.run_key, [step.key for step in stages], test_plan.config.evaluate.tta)
    return [*stages, Step("submission", key, test_plan, _run_folder(test_plan) / f"submission-{key}.zip")]


def needed(steps: Iterable[Step]) -> list[Step]:
    """The steps of the stages that their model reads."""
    return [step for step in steps if "preprocess" in step.targets]


def _run_folder(plan: Plan) -> Path:
    """Snakemake takes any braces in a path for a wildcard, so it reaches such a root by a link."""
    root = plan.config.results.root
    if not set("{}") & set(str(root)):
        return plan.run_folder
    point_link(link := STATE / f"results-{key_of(str(root))}", root)
    return link / plan.run_folder.name


def _stage_steps(plan: Plan) -> list[Step]:
    steps: list[Step] = []
    for shards in _parts(plan.shards):
        part = replace(plan, shards=shards, splits={})
        for name, one in plan.config.all_stages.items():
            if one.settings or one.stage.settings is Component:  # or else only another model can set it up
                steps.append(_cache_step(name, part.stage_key(name), part, part.stage_paths(name)))
    return steps


def _parts(shards: list[Shard]) -> list[list[Shard]]:
    """A large dataset is built by several jobs, which a cluster spreads over its nodes."""
    parts: list[list[Shard]] = [[]]
    for shard in shards:
        if len(parts[-1]) >= _SHARDS_PER_JOB and sum(len(one.frames) for one in parts[-1]) >= _FRAMES_PER_JOB:
            parts.append([])
        parts[-1].append(shard)
    return parts


def _cache_step(name: str, key: str, plan: Plan, stands_for: list[Path]) -> Step:
    # Snakemake deletes a job's output as it starts, so that file must not lie in a cache that others share.
    return Step(name, key, plan, DONE / f"{name}-{key}", stands_for)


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


def frozen_steps() -> set[str]:
    return {link.name.partition("-")[0] for link in STATE.glob("jobs/*.json")}


def force_marker(step: str, key: str) -> Path:
    """Present while a forced job has yet to discard what it would otherwise reuse."""
    return frozen_plan_link(step, key).with_suffix(".force")
