"""Answers the questions of the rules in predict.smk, for one call of snakemake."""

import json
import os
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from feast.config.load import resolve_configs
from feast.config.runs import finished_weights, read_run_config
from feast.config.schema import Config
from feast.pipeline.faults import exit_on_fault
from feast.pipeline.invocation import Invocation
from feast.pipeline.plan import Plan
from feast.pipeline.prediction import Prediction, frozen_prediction, plan_prediction
from feast.pipeline.steps import DONE, LAST_CONFIG
from feast.predict.journal import forget_progress
from preprocess.cache.keys import content_digest
from preprocess.errors import InputError
from preprocess.files import write_text

_JOB, _RULES = "predict_job", ("predict", "predict_job")


class PredictionRules:
    def __init__(
        self,
        call: Invocation,
        written: Mapping[str, Any],
        cores: int,
        ask_for_run: Callable[[], tuple[Plan, list[str]]],
    ) -> None:
        """`ask_for_run` gives the configured run, and the files that a job must wait for."""
        self._call, self._written, self._cores, self._ask_for_run = call, written, cores, cache(ask_for_run)
        section = written.get("predict")
        self.names_run = isinstance(section, Mapping) and section.get("run") not in (None, "null")

    @exit_on_fault()
    def outputs(self, _: Any) -> list[str]:
        """Snakemake would count a target without inputs as work to be done."""
        return [str(DONE / f"predicted-{self._key}")] if self._plan.shares else [os.devnull]

    @exit_on_fault()
    def shares(self, wildcards: Any) -> list[str]:
        if wildcards.key != self._key:
            raise InputError(f"the config has no prediction with key {wildcards.key}. Ask for `predict`.")
        # The journal decides what is due, whatever an earlier job with the same share has left.
        self._call.force(_JOB)
        return [str(DONE / f"predict-{self._key}-{number}") for number in range(len(self._plan.shares))]

    @exit_on_fault()
    def run(self, _: Any) -> list[str]:
        return [] if self._call.in_cluster_job or self.names_run else self._ask_for_run()[1]

    def threads(self, _: Any) -> int:
        """Local jobs share the cores. On a cluster, the profile has the last word."""
        return self._cores if self._call.on_cluster else max(self._cores // len(self._plan.shares), 1)

    @cached_property
    def _plan(self) -> Prediction:
        config, run, is_trained = self._named_run() if self.names_run else self._configured_run()
        forced, on_cluster = self._call.forces(_RULES), self._call.on_cluster
        plan = plan_prediction(
            config.predict, run, config.ops.device, all_due=forced or not is_trained, on_cluster=on_cluster
        )
        if forced and self._call.executes:
            forget_progress(plan.out)
        return plan

    def _configured_run(self) -> tuple[Config, Path, bool]:
        plan, awaited = self._ask_for_run()
        is_trained = all(Path(one).exists() for one in awaited) and not self._call.forces(
            ("train", "train_job")
        )
        return plan.config, plan.run_folder, is_trained

    def _named_run(self) -> tuple[Config, Path, bool]:
        # Any preset will do, to have these two sections checked and explained as usual.
        sections = {name: self._written.get(name) for name in ("predict", "ops")}
        (config,) = resolve_configs({"preset": "demo", **sections})
        assert config.predict.run
        finished_weights(run := config.predict.run)
        read_run_config(run, config.predict.trust_code)  # before any job waits in a queue to be refused
        if self._call.executes:
            write_text(LAST_CONFIG, json.dumps(self._written, default=str))  # which also dates this call
        return config, run.resolve(), True  # a link such as results/latest may move while the jobs wait

    @cached_property
    def _key(self) -> str:
        key = content_digest((text := self._plan.to_json()).encode())
        if self._call.executes:
            write_text(frozen_prediction(key), text)
        return key
