"""The plan of `snakemake predict`: all the inputs, and each job's share of those that are due."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feast.config.predict import PredictSettings
from feast.config.runs import read_run_config
from feast.pipeline.steps import STATE
from feast.predict.inputs import Input, find_inputs, shared_out
from feast.predict.outputs import OutputKeys, Outputs
from feast.predict.request import Request
from feast.predict.tiling import Tiling
from preprocess.errors import InputError
from preprocess.formats.companions import Tree

_MOST_JOBS, _BYTES_PER_JOB = 32, 10**8  # on a cluster, where a smaller job would mostly wait and start


@dataclass(frozen=True)
class Prediction:
    settings: PredictSettings
    run: Path
    out: Path
    device: str
    inputs: list[Input]
    shares: list[list[Input]]

    def to_json(self) -> str:
        numbers = {one: number for number, one in enumerate(self.inputs)}
        values = vars(self) | {
            "settings": self.settings.model_dump(mode="json"),
            "inputs": [(one.path, one.subfolder, one.tree.root) for one in self.inputs],
            "shares": [[numbers[one] for one in share] for share in self.shares],
        }
        return json.dumps(values, default=str)

    @classmethod
    def read(cls, path: Path) -> "Prediction":
        values: dict[str, Any] = json.loads(path.read_bytes())
        trees = {root: Tree(root and Path(root)) for root in {root for *_, root in values["inputs"]}}
        inputs = [Input(Path(file), Path(below), trees[root]) for file, below, root in values["inputs"]]
        return cls(
            PredictSettings.model_validate(values["settings"]),
            Path(values["run"]),
            Path(values["out"]),
            values["device"],
            inputs,
            [[inputs[number] for number in share] for share in values["shares"]],
        )


def request_of(settings: PredictSettings) -> Request:
    return Request(
        settings.options,
        settings.format == "npy",
        None if settings.camera else [],
        settings.category,
        settings.confidence,
        settings.probabilities,
    )


def plan_prediction(
    settings: PredictSettings, run: Path, device: str, *, all_due: bool, on_cluster: bool
) -> Prediction:
    """Unless all files are due, the run must be finished."""
    if not (settings.inputs and settings.out):
        raise InputError(
            "predict needs its inputs and a folder to write to. "
            "Add `predict: {inputs: new-tiles, out: labelled}` to config.yaml."
        )
    for path in (path for path in settings.inputs if not path.exists()):
        raise InputError(f"predict.inputs: {path} does not exist. Name a folder or a point file.")
    request = request_of(settings)
    due = inputs = find_inputs(settings.inputs, settings.out, as_npy=request.as_npy)
    journal = Outputs(settings.out, ()).journal
    if journal.attempts and not all_due:
        keys = OutputKeys(run, request)
        tiling = Tiling(inputs, read_run_config(run, settings.trusts_run), request.options, journal.boxes)
        due = [one for one in inputs if not journal.is_finished(keys.of(one, tiling.neighbours(one)))]
    jobs = settings.jobs or (_cluster_jobs(due) if on_cluster else 1)
    return Prediction(settings, run, settings.out, device, inputs, shared_out(due, jobs))


def _cluster_jobs(due: list[Input]) -> int:
    return min(math.ceil((sum(one.size for one in due) + 1) / _BYTES_PER_JOB), _MOST_JOBS)


def frozen_prediction(key: str) -> Path:
    return STATE / "predictions" / f"{key}.json"
