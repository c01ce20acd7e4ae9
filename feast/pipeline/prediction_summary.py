"""The end of `snakemake predict`, once every job has done what it could: `KEY OUTPUT JOB_OUTPUT...`."""

import json
import sys
from pathlib import Path

from feast.pipeline.faults import exit_on_fault
from feast.pipeline.prediction import Prediction, frozen_prediction
from feast.predict.failures import raise_failures
from preprocess.files import write_text


@exit_on_fault()
def main(key: str, output: str, *of_jobs: str) -> None:
    plan = Prediction.read(frozen_prediction(key))
    failures = [failure for one in of_jobs for failure in json.loads(Path(one).read_bytes())]
    raise_failures(failures, len(plan.inputs))
    print(f"{plan.out} is up to date: {sum(map(len, plan.shares)):,} of {len(plan.inputs):,} files were due.")
    write_text(Path(output), "")


if __name__ == "__main__":
    main(*sys.argv[1:])
