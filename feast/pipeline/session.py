"""One call of snakemake: plans the configured runs, and answers the rules' questions about them."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient

from feast.config.load import resolve_configs
from feast.pipeline.claims import record_claim
from feast.pipeline.plan import Plan, make_plan, needed_stages, plan_submission
from feast.pipeline.steps import (
    LAST_CONFIG,
    RUN_OUTPUTS,
    STATE,
    Step,
    cross_validations,
    force_marker,
    frozen_plan_link,
    plan_steps,
    submission_steps,
)
from preprocess.cache.keys import content_digest
from preprocess.errors import InputError
from preprocess.files import point_link, write_text
from preprocess.stages.catalogue import STAGES

_SCORED = ("evaluate", "report")

# -P keeps the working folder, which may hold a user's own preprocess.py, off the import path.
_PYTHON = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}") + " -P"
_LOGGED = " 2>&1 | tee -a -- {log:q}"
JOB = _PYTHON + " -m feast.pipeline.job {params.step} {wildcards.key} {threads} -- {output:q}" + _LOGGED
POOL_FOLDS = _PYTHON + " -m feast.evaluation.folds {output:q} {input:q}" + _LOGGED

Run = tuple[Plan, dict[str, Step]]


class Session:
    def __init__(self, workflow: Any, written: Mapping[str, Any]) -> None:
        self._workflow = workflow
        self._written = written
        self._frozen: dict[int, Path] = {}
        with _as_workflow_error():
            plans = [] if workflow.remote_exec else [make_plan(config) for config in resolve_configs(written)]
        self._runs: list[Run] = [(plan, _without_stale(plan_steps(plan))) for plan in plans]
        self._submissions: list[Run] = []
        self._pooled = cross_validations(plans)

    def outputs(self, *names: str) -> Callable[[Any], list[str]]:
        """What a target asks for."""

        def ask(_: Any) -> list[str]:
            self._note_request(names[0])
            found = [
                path for _, steps in self._runs for name in names for path in _with_run_sources(steps, name)
            ]
            return list(map(str, dict.fromkeys([*found, *(self._pooled if names[0] in _SCORED else ())])))

        return ask

    def submissions(self, _: Any) -> list[str]:
        """The test split is planned only now, since most calls have no need of it."""
        self._note_request("train")
        if not self._submissions:
            for plan, steps in self._runs:
                with _as_workflow_error():
                    test_plan = plan_submission(plan)
                self._submissions.append(
                    (test_plan, _without_stale(submission_steps(test_plan, steps["train"])))
                )
        return [str(steps["submission"].output) for _, steps in self._submissions]

    def fold_metrics(self, wildcards: Any) -> list[str]:
        return list(map(str, self._pooled[Path(f"{wildcards.runs}-folds/metrics.json")]))

    def needed_manifests(self, _: Any) -> list[str]:
        self._note_request("preprocess")
        return [str(steps[name].output) for plan, steps in self._runs for name in needed_stages(plan.config)]

    def inputs(self, name: str) -> Callable[[Any], list[str]]:
        """What a job of the step `name` waits for. Snakemake asks before it decides whether the job runs."""

        def ask(wildcards: Any) -> list[str]:
            if self._workflow.remote_exec:
                return []
            plan, steps = self._run_of(name, wildcards.key)
            self._prepare_job(name, steps, plan)
            # A key fixes the content, so a cache entry that is merely newer makes nothing stale.
            return [
                str(steps[source].output) if source in RUN_OUTPUTS else ancient(str(steps[source].output))
                for source in steps[name].reads
            ]

        return ask

    @property
    def stage_threads(self) -> int:
        """More workers than shards would only keep cores from other stages."""
        shards = max(
            (sum(shard.views for shard in plan.shards) for plan, _ in self._runs), default=sys.maxsize
        )
        return min(shards, self._workflow.cores)

    @property
    def _executing(self) -> bool:
        return self._workflow.executor_plugin is not None and not self._workflow.dryrun

    def _run_of(self, name: str, key: str) -> Run:
        for plan, steps in self._runs + self._submissions:
            if name in steps and steps[name].key == key:
                return plan, steps
        raise WorkflowError(f"the config does not ask for {name} with key {key}. Name a stage as the target.")

    def _note_request(self, name: str) -> None:
        """Snakemake's own hooks do not fire when there is nothing to do."""
        if self._executing and self._runs:
            write_text(LAST_CONFIG, json.dumps(self._written, default=str))
            if name in RUN_OUTPUTS:
                plan, _ = self._runs[-1]
                point_link(plan.config.results.root / "latest", plan.run_folder)

    def _prepare_job(self, name: str, steps: dict[str, Step], plan: Plan) -> None:
        step, forced = steps[name], self._is_forced(name)
        if forced:
            self._workflow.dag.forcerules.add(self._workflow.get_rule(f"{name}_job"))
        if not self._executing:
            return
        if id(plan) not in self._frozen:
            text = plan.to_json()
            self._frozen[id(plan)] = path = STATE / "plans" / f"{content_digest(text.encode())}.json"
            if not path.exists():
                write_text(path, text)
            record_claim(plan, steps.values())
        point_link(frozen_plan_link(name, step.key), self._frozen[id(plan)])
        if forced:
            force_marker(name, step.key).touch()
        else:
            force_marker(name, step.key).unlink(missing_ok=True)

    def _is_forced(self, name: str) -> bool:
        asked = self._workflow.dag_settings
        forced = {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}
        whole_cache = "preprocess" in forced and name in STAGES
        both_evaluations = "evaluate" in forced and name == "evaluate_tta"
        return (
            asked.forceall or whole_cache or both_evaluations or not forced.isdisjoint((name, f"{name}_job"))
        )


def _with_run_sources(steps: dict[str, Step], name: str) -> list[Path]:
    """Snakemake would not remake a missing file that an existing one was made from."""
    if name not in steps:
        return []
    sources = [source for source in steps[name].reads if source in RUN_OUTPUTS]
    return [steps[name].output, *(path for source in sources for path in _with_run_sources(steps, source))]


def _without_stale(steps: dict[str, Step]) -> dict[str, Step]:
    """Remove each output that stands for something that is gone."""
    for step in steps.values():
        if step.output.exists() and not all(path.exists() for path in step.stands_for):
            step.output.unlink(missing_ok=True)
    return steps


@contextmanager
def _as_workflow_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise WorkflowError(f"\n{error}") from None
