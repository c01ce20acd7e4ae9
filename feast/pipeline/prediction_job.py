"""The work of a job of `snakemake predict`: one share of a frozen prediction."""

import json
from pathlib import Path

from feast.config.training import OpsSettings
from feast.pipeline.allocation import threads_of_rank, try_device
from feast.pipeline.prediction import Prediction, frozen_prediction, request_of
from feast.predict.files import FileLabeller
from feast.predict.labeller import Labeller
from preprocess.files import write_text


def label_share(key: str, threads: int, output: Path) -> None:
    """A file's failure goes into the output. As the job's own, it would keep the other jobs from starting."""
    plan, number = Prediction.read(frozen_prediction(key)), int(output.name.rpartition("-")[2])
    try_device(OpsSettings.model_validate({"device": plan.device}))
    labeller = Labeller(
        plan.run,
        device=plan.device,
        threads=threads_of_rank(threads, 1, by_srun=False),
        trust_code=plan.settings.trusts_run,
    )
    files = FileLabeller(labeller, plan.inputs, plan.out, request_of(plan.settings), job=number + 1)
    write_text(output, json.dumps(files.label(plan.shares[number], resume=True)))
