"""One call of snakemake: plans the configured runs, and answers the rules' questions about them."""

import json
import logging
import os
import shlex
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from feast.config.load import resolve_configs
from feast.config.presets import merged, part_values
from feast.config.schema import Config
from feast.pipeline.claims import record_claim
from feast.pipeline.faults import exit_on_fault
from feast.pipeline.invocation import Invocation
from feast.pipeline.plan import Plan, Surveys, make_plan, plan_submission
from feast.pipeline.prediction_rules import PredictionRules
from feast.pipeline.reasons import stopped_twins
from feast.pipeline.steps import (
    LAST_CONFIG,
    RUN_OUTPUTS,
    STATE,
    Step,
    cross_validations,
    force_marker,
    frozen_plan_link,
    frozen_steps,
    plan_steps,
    submission_steps,
)
from preprocess.cache.keys import content_digest
from preprocess.errors import InputError
from preprocess.files import point_link, write_text
from preprocess.imports import WORKER_ENVIRONMENT

if TYPE_CHECKING:
    from feast.pipeline.ablations import Study

Inputs = Callable[[Any], list[str]]  # of a rule, given its wildcards

_log = logging.getLogger(__name__)
_CLUSTER_THREADS = 8  # the profile's set-threads has the last word
# -P keeps the working folder, which may hold a user's own preprocess.py, off the import path.
PYTHON = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}") + " -P"
# Snakemake deletes a job's log before each attempt, so a second file keeps them all.
LOGGED = " 2>&1 | tee -a -- {log:q} {log:q}.all"
# The shell and tee sit out a termination signal or Ctrl-C, so that the job has time to save a checkpoint.
JOB = f"trap '' TERM INT; {PYTHON} -m feast.pipeline.job {{rule}} {{wildcards.key}} {{threads}}"
JOB += " -- {output:q}" + LOGGED
STAGE_JOB = "".join(f"export {name}={value}; " for name, value in WORKER_ENVIRONMENT.items()) + JOB


class Session:
    @exit_on_fault()
    def __init__(self, call: Invocation, written: Mapping[str, Any]) -> None:
        self._call, self._surveys = call, Surveys()
        self.cores = call.cores or _CLUSTER_THREADS
        self._written = {} if call.in_cluster_job else call.as_written(written)
        if (others := call.targets_beside("pretrain")) is not None:
            if others:
                raise InputError(f"pretrain changes the config. Ask for {min(others)} in a call of its own.")
            self._written = merged(self._written, part_values("pretrain"))
        self._reads: dict[str, Collection[str]] = {}  # by step, as the rules declare it
        self._jobs: dict[tuple[str, str], tuple[Step, list[Step]]] = {}  # each with the steps of its run
        self._frozen_plans: dict[int, Path] = {}
        self.prediction = PredictionRules(call, self._written, self.cores, self._ask_for_run)
        # Labelling with a named run needs neither a preset nor the training data, so its plans can wait.
        if not self.prediction.names_run:
            _ = self._runs

    @exit_on_fault()
    def own_stages(self, besides: Collection[str]) -> dict[str, set[str]]:
        """What each of the user's stages reads. A cluster job has no config, but their frozen plans tell."""
        names = frozen_steps() - {*besides, *self._reads} if self._call.in_cluster_job else ()
        reads = {name: set[str]() for name in names}
        configs = self._configs if self._written.keys() & {"preset", "sweep"} else []
        for one in (one for config in configs for one in config.own_stages):
            reads.setdefault(one.stage.name, set()).update(source.name for source in one.stage.reads)
        return reads

    def outputs(self, *targets: str) -> Inputs:
        """What a target asks for."""

        def ask(_: Any) -> list[str]:
            self._note_request(moves_latest=targets[0] in RUN_OUTPUTS)
            pooled = self._pooled if targets[0] in ("evaluate", "report") else ()
            steps = [step for step in self._steps if step.targets.intersection(targets)]
            # Snakemake would count a target without inputs as work to be done.
            return [*self._requested(steps), *map(str, pooled)] or [os.devnull]

        return ask

    def inputs(self, name: str, reads: Collection[str] = ()) -> Inputs:
        """The outputs that a job waits for, of the steps or targets in `reads`."""
        self._reads[name] = reads

        @exit_on_fault()
        def ask(wildcards: Any) -> list[str]:
            if self._call.in_cluster_job:
                return []
            if not self._steps or (name, wildcards.key) not in self._jobs:
                raise InputError(f"the config has no {name} with key {wildcards.key}. Name a stage instead.")
            step, _ = self._jobs[name, wildcards.key]
            self._prepare(step)
            # A key fixes the content, so a rebuilt cache makes no finished run stale.
            needs_cache = step.stands_for or not step.output.exists() or self._is_forced(step)
            sources = [source for source in self._sources(step) if needs_cache or not source.stands_for]
            return [str(source.output) for source in self._without_cached(sources)]

        return ask

    @exit_on_fault()
    def pretrainings(self, wildcards: Any) -> list[str]:
        if not all(config.pretrains for config in self._configs):
            raise InputError("Name the target on the command line, as in `snakemake --cores all pretrain`.")
        return self.outputs("train")(wildcards)

    @exit_on_fault()
    def submissions(self, _: Any) -> list[str]:
        archives = self._archives
        self._note_request(moves_latest=True)
        if self._call.executes:
            for archive in archives:
                point_link(archive.output.with_name("submission.zip"), archive.output)
        return self._requested(archives)

    @exit_on_fault()
    def ablation_scores(self, _: Any) -> list[str]:
        self._note_request(moves_latest=False)
        return self._requested(step for step in self._variant_steps if step.name == "evaluate")

    @exit_on_fault()
    def frozen_studies(self, _: Any) -> str:
        return str(self._freeze(json.dumps([study.outline for study in self._studies])))

    def fold_metrics(self, wildcards: Any) -> list[str]:
        return list(map(str, self._pooled[Path(f"{wildcards.runs}-folds/metrics.json")]))

    def stage_threads(self, name: str) -> Callable[[Any], int]:
        """More workers than shards would only keep cores from other jobs."""

        def ask(wildcards: Any) -> int:
            if (name, wildcards.key) not in self._jobs:  # in a cluster job, `cores` is the whole node's
                return _CLUSTER_THREADS
            step, _ = self._jobs[name, wildcards.key]
            return 1 if step.plan.config.cache.scheduler else min(len(step.stands_for), self.cores)

        return ask

    @cached_property
    def _configs(self) -> list[Config]:
        return [] if self._call.in_cluster_job else resolve_configs(self._written)

    @cached_property
    @exit_on_fault()
    def _runs(self) -> list[tuple[Plan, list[Step]]]:
        plans = [make_plan(config, self._surveys) for config in self._configs]
        for note in dict.fromkeys(note for plan in plans for note in (*plan.warnings, *stopped_twins(plan))):
            _log.warning("%s", note)
        return [(plan, self._register(plan_steps(plan))) for plan in plans]

    @cached_property
    def _steps(self) -> list[Step]:
        return [step for _, steps in self._runs for step in steps]

    @cached_property
    def _pooled(self) -> dict[Path, list[Path]]:
        return cross_validations(plan for plan, _ in self._runs)

    @cached_property
    def _archives(self) -> list[Step]:
        """The test split is planned only on request, since most calls have no need of it."""
        archives = []
        for train in (step for step in self._steps if step.name == "train"):
            steps = self._register([train, *submission_steps(plan_submission(train.plan))])
            if self._call.executes:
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
            found += (steps := self._register(plan_steps(plan)))
            if self._call.executes:
                record_claim(plan, steps)
        return found

    def _ask_for_run(self) -> tuple[Plan, list[str]]:
        """The one run to predict with, and the files that show it to be trained."""
        trainings = [step for step in self._steps if step.name == "train"]
        if len(trainings) > 1:
            raise InputError(
                f"the config makes {len(trainings)} runs, and predict uses one. Name it in predict.run."
            )
        self._note_request(moves_latest=True)
        return trainings[0].plan, self._requested(trainings)

    def _register(self, steps: list[Step]) -> list[Step]:
        for step in steps:
            self._jobs.setdefault((step.name, step.key), (step, steps))
        return steps

    def _sources(self, step: Step) -> list[Step]:
        """A stage's job reads only the jobs of its own shards."""
        step, steps = self._jobs[step.name, step.key]
        sources = [other for other in steps if other.targets.intersection(self._reads[step.name])]
        if not step.stands_for:
            return sources
        return [other for other in sources if other.plan is step.plan or other.name == "fetch_encoder"]

    def _without_cached(self, steps: Iterable[Step]) -> list[Step]:
        return [step for step in steps if not step.is_cached or self._is_forced(step)]

    def _requested(self, steps: Iterable[Step]) -> list[str]:
        """With a run's earlier files: Snakemake would not remake one that an existing file was made from."""
        found = []
        for step in self._without_cached(steps):
            earlier = [source for source in self._sources(step) if not source.stands_for]
            found += [str(step.output), *self._requested(earlier)]
        return list(dict.fromkeys(found))

    def _is_forced(self, step: Step) -> bool:
        target = "preprocess" if step.name in step.plan.config.all_stages else step.name.removesuffix("_tta")
        if step.name == "train" and step.plan.config.pretrains:
            target = "pretrain"
        return self._call.forces([step.name, f"{step.name}_job", target])

    @exit_on_fault()
    def _note_request(self, *, moves_latest: bool) -> None:
        """Snakemake's own hooks do not fire when there is nothing to do."""
        if not (self._call.executes and self._runs):
            return
        write_text(LAST_CONFIG, json.dumps(self._written, default=str))
        for plan, steps in self._runs:
            record_claim(plan, steps)
            if moves_latest:
                plan.point_links()

    def _prepare(self, step: Step) -> None:
        """Snakemake asks for a job's inputs before it decides whether the job runs."""
        forced = self._is_forced(step)
        if forced or (step.stands_for and step.output.exists()):  # its entries were deleted since
            self._call.force(f"{step.name}_job")
        if not self._call.executes:
            return
        if not step.stands_for:
            # The output may lie behind a link to this folder.
            step.plan.config.results.root.mkdir(parents=True, exist_ok=True)
        if id(step.plan) not in self._frozen_plans:
            self._frozen_plans[id(step.plan)] = self._freeze(step.plan.to_json())
        point_link(frozen_plan_link(step.name, step.key), self._frozen_plans[id(step.plan)])
        if forced:
            force_marker(step.name, step.key).touch()
        else:
            force_marker(step.name, step.key).unlink(missing_ok=True)

    def _freeze(self, text: str) -> Path:
        path = STATE / "plans" / f"{content_digest(text.encode())}.json"
        if self._call.executes and not path.exists():
            write_text(path, text)
        return path
