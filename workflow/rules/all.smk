"""Each name that users type is a rule that asks for outputs. A `*_job` rule makes them, by key."""

from snakemake.utils import min_version

from preprocess.imports import lasting_imports

with lasting_imports():
    from feast.pipeline.session import JOB, POOL_FOLDS, REPORT, TABULATE, Session, srun_tasks
    from feast.pipeline.steps import STATE

min_version("9.13")

# A cluster job reads its frozen plan, never config.yaml, which may have changed while it waited.
if not workflow.remote_exec:

    configfile: "config.yaml"


session = Session(workflow, config)


wildcard_constraints:
    key="[0-9a-f]{16}",


include: "preprocess.smk"
include: "fetch_encoder.smk"
include: "train.smk"
include: "evaluate.smk"
include: "report.smk"
include: "submission.smk"
include: "ablate.smk"
