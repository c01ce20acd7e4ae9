"""The output is a summary. Snakemake deletes a failed job's outputs, and checkpoints must outlive that."""


rule train:
    input:
        session.outputs("train"),
    localrule: True


rule train_job:
    input:
        session.inputs("train", reads=["preprocess", "fetch_encoder"]),
    output:
        "{run}-{key}/training.json",
    log:
        "{run}-{key}/logs/train.log",
    threads: session.cores
    resources:
        retry_guard=refuse_futile_retry,
    params:
        allocation=job_variables,
    shell:
        "export {params.allocation}; " + JOB
