"""One call of snakemake: plans the configured runs, and answers the rules' questions about them."""

import json
import shlex
import sys
from collections.abc import Callable, Mapping
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient

from feast.config.load import resolve_configs
from feast.pipeline.plan import Plan, make_plan, needed_stages
from feast.pipeline.steps import (
    LAST_CONFIG,
    RUN_OUTPUTS,
    STATE,
    Step,
    force_marker,
    frozen_plan_link,
    plan_steps,
)
from preprocess.cache.keys import content_digest
from preprocess.errors import InputError
from preprocess.files import point_link, write_text

# -P keeps the working folder, which may hold a user's own preprocess.py, off the import path.
JOB = (
    shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}")
    + " -P -m feast.pipeline.job {params.step} {wildcards.key} {threads} -- {output:q}"
    + " 2>&1 | tee -a -- {log:q}"
)


class Session:
    def __init__(self, workflow: Any, written: Mapping[str, Any]) -> None:
        self._workflow = workflow
        self._written = written
        self._frozen: dict[str, Any] = {}
        try:
            plans = [] if workflow.remote_exec else [make_plan(config) for config in resolve_configs(written)]
        except InputError as error:
            raise WorkflowError(f"\n{error}") from None
        self._runs = [(plan, plan_steps(plan)) for plan in plans]
        for _, steps in self._runs:
            for step in steps.values():
                if step.output.exists() and not all(path.exists() for path in step.stands_for):
                    step.output.unlink(missing_ok=True)

    def outputs(self, name: str) -> Callable[[Any], list[str]]:
        """What the target `name` asks for."""

        def ask(_: Any) -> list[str]:
            self._note_request(name)
            return list(dict.fromkeys(str(steps[name].output) for _, steps in self._runs if name in steps))

        return ask

    def needed_manifests(self, _: Any) -> list[str]:
        self._note_request("preprocess")
        return [str(steps[name].output) for plan, steps in self._runs for name in needed_stages(plan.config)]

    def inputs(self, name: str) -> Callable[[Any], list[str]]:
        """What a job of the step `name` waits for. Snakemake asks before it decides whether the job runs."""

        def ask(wildcards: Any) -> list[str]:
            if self._workflow.remote_exec:
                return []
            plan, steps = self._run_of(name, wildcards.key)
            self._prepare_job(name, steps[name], plan)
            # A key fixes the content, so a cache entry that is merely newer makes nothing stale.
            return [
                str(steps[source].output) if source in RUN_OUTPUTS else ancient(str(steps[source].output))
                for source in steps[name].reads
            ]

        return ask

    @property
    def stage_threads(self) -> int:
        """More workers than shards would only keep cores from other stages."""
        shards = max((len(plan.shards) for plan, _ in self._runs), default=sys.maxsize)
        return min(shards, self._workflow.cores)

    @property
    def _executing(self) -> bool:
        return self._workflow.executor_plugin is not None and not self._workflow.dryrun

    def _run_of(self, name: str, key: str) -> tuple[Plan, dict[str, Step]]:
        for plan, steps in self._runs:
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

    def _prepare_job(self, name: str, step: Step, plan: Plan) -> None:
        forced = self._is_forced(name)
        if forced:
            self._workflow.dag.forcerules.add(self._workflow.get_rule(f"{name}_job"))
        if not self._executing:
            return
        if plan.run_key not in self._frozen:
            text = plan.to_json()
            self._frozen[plan.run_key] = path = STATE / "plans" / f"{content_digest(text.encode())}.json"
            if not path.exists():
                write_text(path, text)
        point_link(frozen_plan_link(name, step.key), self._frozen[plan.run_key])
        if forced:
            force_marker(name, step.key).touch()
        else:
            force_marker(name, step.key).unlink(missing_ok=True)

    def _is_forced(self, name: str) -> bool:
        asked = self._workflow.dag_settings
        forced = {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}
        whole_cache = "preprocess" in forced and name not in (*RUN_OUTPUTS, "fetch_encoder")
        return asked.forceall or whole_cache or not forced.isdisjoint((name, f"{name}_job"))
