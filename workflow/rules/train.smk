"""The output is a summary. Snakemake deletes a failed job's outputs, and checkpoints must outlive that."""

from feast.pipeline.allocation import job_variables, refuse_futile_retry


rule train:
    input:
        session.outputs("train"),
    localrule: True


rule train_job:
    input:
        session.inputs("train"),
    output:
        "{run}-{key}/training.json",
    log:
        "{run}-{key}/logs/train.log",
    threads: session.cores
    resources:
        retry_guard=refuse_futile_retry,
    params:
        step="train",
        srun=srun_tasks,
        allocation=job_variables,
    shell:
        "export {params.allocation}; " + JOB
