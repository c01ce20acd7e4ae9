"""One call of snakemake: plans the configured runs, and answers the rules' questions about them."""

import json
import logging
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient

from feast.config.load import resolve_configs
from feast.config.presets import merged
from feast.config.validation import read_yaml
from feast.pipeline.claims import record_claim
from feast.pipeline.faults import exit_on_fault
from feast.pipeline.plan import Plan, Surveys, make_plan, plan_submission
from feast.pipeline.steps import (
    LAST_CONFIG,
    RUN_OUTPUTS,
    STATE,
    Step,
    cross_validations,
    force_marker,
    frozen_plan_link,
    needed,
    plan_steps,
    submission_steps,
)
from preprocess.cache.keys import content_digest
from preprocess.files import point_link, write_text
from preprocess.stages.catalogue import STAGES

if TYPE_CHECKING:
    from feast.pipeline.ablations import Study

_log = logging.getLogger(__name__)
_CLUSTER_THREADS = 8
_DEFAULT_RATE_LIMIT = (100, 1)  # jobs, in so many seconds
# -P keeps the working folder, which may hold a user's own preprocess.py, off the import path.
_PYTHON = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}") + " -P"
# Snakemake deletes a job's log before each attempt, so a second file keeps them all.
_LOGGED = " 2>&1 | tee -a -- {log:q} {log:q}.all"
# The shell and tee sit out a termination signal or Ctrl-C, so that the job has time to save a checkpoint.
JOB = f"trap '' TERM INT; {_PYTHON} -m feast.pipeline.job {{params.step}} {{wildcards.key}} {{threads}}"
JOB += " {params.srun} -- {output:q}" + _LOGGED
POOL_FOLDS = _PYTHON + " -m feast.evaluation.folds {output:q} {input:q}" + _LOGGED
REPORT = _PYTHON + " -m feast.report.job {wildcards.key}" + _LOGGED
TABULATE = _PYTHON + " -m feast.report.ablations {params.studies:q}"


def srun_tasks(wildcards: Any, resources: Any) -> int:
    """Tasks a node, or 0. With the resource `mpi`, Slurm's executor leaves it to the job to start them."""
    return resources.get("tasks_per_node", 1) if resources.get("mpi") else 0


class Session:
    @exit_on_fault()
    def __init__(self, workflow: Any, written: Mapping[str, Any]) -> None:
        self._workflow = workflow
        self._written = {} if workflow.remote_exec else _as_written(workflow, written)
        self._frozen: dict[int, Path] = {}
        self._jobs: dict[tuple[str, str], Step] = {}
        self._surveys = Surveys()
        configs = [] if workflow.remote_exec else resolve_configs(self._written)
        plans = [make_plan(config, self._surveys) for config in configs]
        for note in dict.fromkeys(note for plan in plans for note in plan.warnings):
            _log.warning("%s", note)
        self._runs = [(plan, self._adopt(plan_steps(plan))) for plan in plans]
        self._steps = [step for _, steps in self._runs for step in steps]
        self._pooled = cross_validations(plans)

    def outputs(self, *names: str) -> Callable[[Any], list[str]]:
        """What a target asks for."""

        def ask(_: Any) -> list[str]:
            self._note_request(moves_latest=names[0] in RUN_OUTPUTS)
            pooled = self._pooled if names[0] in ("evaluate", "report") else ()
            return [*_outputs(step for step in self._steps if step.name in names), *map(str, pooled)]

        return ask

    def needed_stages(self, _: Any) -> list[str]:
        self._note_request(moves_latest=False)
        return _outputs(needed(self._steps))

    @exit_on_fault()
    def submissions(self, _: Any) -> list[str]:
        archives = self._archives
        self._note_request(moves_latest=True)
        if self._executing:
            for archive in archives:
                point_link(archive.output.with_name("submission.zip"), archive.output)
        return _outputs(archives)

    @exit_on_fault()
    def ablation_scores(self, _: Any) -> list[str]:
        self._note_request(moves_latest=False)
        return _outputs(step for step in self._variant_steps if step.name == "evaluate")

    @exit_on_fault()
    def frozen_studies(self, _: Any) -> str:
        return str(self._frozen_text(json.dumps([study.outline for study in self._studies])))

    def fold_metrics(self, wildcards: Any) -> list[str]:
        return list(map(str, self._pooled[Path(f"{wildcards.runs}-folds/metrics.json")]))

    def inputs(self, name: str) -> Callable[[Any], list[str]]:
        """What a job waits for. Snakemake asks before it decides whether the job runs."""

        def ask(wildcards: Any) -> list[str]:
            if self._workflow.remote_exec:
                return []
            if not (step := self._jobs.get((name, wildcards.key))):
                raise WorkflowError(
                    f"the config has no {name} with key {wildcards.key}. Name a stage instead."
                )
            self._prepare(step)
            if not step.output.exists() or self._is_forced(name):
                return [str(source.output) for source in step.reads]
            # A key fixes the content, so a rebuilt cache makes nothing stale. Only a finished job
            # may say `ancient`: behind a forced job, Snakemake would skip an unfinished one.
            if step.fills_cache:
                return [ancient(str(source.output)) for source in step.reads]
            return [str(source.output) for source in step.reads if not source.fills_cache]

        return ask

    @property
    def cores(self) -> int:
        try:
            return self._workflow.cores
        except WorkflowError:  # on a cluster there is no total; the profile's set-threads has the last word
            return _CLUSTER_THREADS

    def stage_threads(self, name: str) -> Callable[[Any], int]:
        """More workers than shards would only keep cores from other jobs."""

        def ask(wildcards: Any) -> int:
            step = self._jobs.get((name, wildcards.key))
            return min(len(step.stands_for), self.cores) if step else self.cores

        return ask

    @cached_property
    def _archives(self) -> list[Step]:
        """The test split is planned only on request, since most calls have no need of it."""
        archives = []
        for train in (step for step in self._steps if step.name == "train"):
            steps = self._adopt(submission_steps(plan_submission(train.plan), train))
            if self._executing:
                record_claim(train.plan, steps)
            archives.append(steps[-1])
        return archives

    @cached_property
    def _studies(self) -> list["Study"]:
        """Likewise the ablations."""
        from feast.pipeline.ablations import plan_studies

        return plan_studies(self._written, self._surveys)

    @cached_property
    def _variant_steps(self) -> list[Step]:
        found = []
        for plan in (plan for study in self._studies for plan in study.plans):
            found += (steps := self._adopt(plan_steps(plan)))
            if self._executing:
                record_claim(plan, steps)
        return found

    @property
    def _executing(self) -> bool:
        return self._workflow.executor_plugin is not None and not self._workflow.dryrun

    def _adopt(self, steps: list[Step]) -> list[Step]:
        """Register the jobs, and bring their outputs in line with what those stand for."""
        for step in steps:
            self._jobs.setdefault((step.name, step.key), step)
            if not all(path.exists() for path in step.stands_for):
                step.output.unlink(missing_ok=True)
            elif step.fills_cache and not step.output.exists():
                write_text(step.output, "")  # another workflow, or other jobs, built it
        return steps

    @exit_on_fault()
    def _note_request(self, *, moves_latest: bool) -> None:
        """Snakemake's own hooks do not fire when there is nothing to do."""
        if not (self._executing and self._runs):
            return
        self._lift_idle_rate_limit()
        write_text(LAST_CONFIG, json.dumps(self._written, default=str))
        for plan, steps in self._runs:
            record_claim(plan, steps)
            if moves_latest:
                plan.point_links()

    def _lift_idle_rate_limit(self) -> None:
        """Snakemake's default limit holds no local job back, but its timer delays the exit by a second."""
        settings = self._workflow.scheduling_settings
        limit = settings.max_jobs_per_timespan
        if self._workflow.local_exec and limit and (limit.max_jobs, limit.timespan) == _DEFAULT_RATE_LIMIT:
            settings.max_jobs_per_timespan = None

    @exit_on_fault()
    def _prepare(self, step: Step) -> None:
        if forced := self._is_forced(step.name):
            self._workflow.dag.forcerules.add(self._workflow.get_rule(f"{step.name}_job"))
        if not self._executing:
            return
        point_link(frozen_plan_link(step.name, step.key), self._freeze(step.plan))
        if forced:
            force_marker(step.name, step.key).touch()
        else:
            force_marker(step.name, step.key).unlink(missing_ok=True)

    def _freeze(self, plan: Plan) -> Path:
        if id(plan) not in self._frozen:
            self._frozen[id(plan)] = self._frozen_text(plan.to_json())
        return self._frozen[id(plan)]

    def _frozen_text(self, text: str) -> Path:
        path = STATE / "plans" / f"{content_digest(text.encode())}.json"
        if self._executing and not path.exists():
            write_text(path, text)
        return path

    def _is_forced(self, name: str) -> bool:
        asked = self._workflow.dag_settings
        forced = {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}
        target = "preprocess" if name in STAGES else name.removesuffix("_tta")
        return asked.forceall or not forced.isdisjoint((name, f"{name}_job", target))


def _as_written(workflow: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    """Snakemake passes over a repeated key, and lets a file's number outlast the command line's text."""
    for file in workflow.configfiles:
        read_yaml(Path(file))
    return merged(config, workflow.config_settings.overwrite_config)


def _outputs(steps: Iterable[Step]) -> list[str]:
    """With a run's earlier files: Snakemake would not remake one that an existing file was made from."""
    found = []
    for step in steps:
        found += [str(step.output), *_outputs(source for source in step.reads if not source.fills_cache)]
    return list(dict.fromkeys(found))
