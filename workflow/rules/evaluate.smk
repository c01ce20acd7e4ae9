from feast.pipeline.allocation import job_variables, refuse_futile_retry


rule evaluate:
    input:
        session.outputs("evaluate", "evaluate_tta"),
    localrule: True


rule evaluate_job:
    input:
        session.inputs("evaluate"),
    output:
        "{run}-{key}/metrics.json",
    log:
        "{run}-{key}/logs/evaluate.log",
    threads: session.cores
    resources:
        retry_guard=refuse_futile_retry,
    params:
        step="evaluate",
        srun=srun_tasks,
        allocation=job_variables,
    shell:
        "export {params.allocation}; " + JOB


use rule evaluate_job as evaluate_tta_job with:
    input:
        session.inputs("evaluate_tta"),
    output:
        "{run}-{key}/metrics-tta.json",
    log:
        "{run}-{key}/logs/evaluate_tta.log",
    params:
        step="evaluate_tta",
        srun=srun_tasks,
        allocation=job_variables,


rule pool_folds:
    input:
        session.fold_metrics,
    output:
        "{runs}-folds/metrics.json",
    log:
        "{runs}-folds/pool_folds.log",
    localrule: True
    shell:
        POOL_FOLDS
