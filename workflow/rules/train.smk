"""The output is a summary. Snakemake deletes a failed job's outputs, and checkpoints must outlive that."""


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
    params:
        step="train",
        srun=srun_tasks,
    shell:
        JOB
