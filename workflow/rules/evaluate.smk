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
    params:
        step="evaluate",
        srun=srun_tasks,
    shell:
        JOB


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
