"""Each name that users type is a rule that asks for outputs. A `*_job` rule makes them, by key."""

from snakemake.utils import min_version

from preprocess.imports import lasting_imports

with lasting_imports():
    from feast.pipeline.allocation import job_variables, refuse_futile_retry
    from feast.pipeline.invocation import Invocation
    from feast.pipeline.session import JOB, LOGGED, PYTHON, STAGE_JOB, Session
    from feast.pipeline.steps import DONE

min_version("9.13")
call = Invocation(workflow)

# A cluster job reads its frozen plan, never config.yaml, which may have changed while it waited.
if not call.in_cluster_job:

    configfile: "config.yaml"


session = Session(call, config)


wildcard_constraints:
    key="[0-9a-f]{16}",


include: "fetch_encoder.smk"
include: "train.smk"
include: "pretrain.smk"
include: "evaluate.smk"
include: "report.smk"
include: "submission.smk"
include: "ablate.smk"
include: "predict.smk"
include: "preprocess.smk"
