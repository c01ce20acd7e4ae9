rule evaluate:
    input:
        session.outputs("evaluate", "evaluate_tta"),
    localrule: True


use rule train_job as evaluate_job with:
    input:
        session.inputs("evaluate", reads=["train", "preprocess"]),
    output:
        "{run}-{key}/metrics.json",
    log:
        "{run}-{key}/logs/evaluate.log",


use rule train_job as evaluate_tta_job with:
    input:
        session.inputs("evaluate_tta", reads=["train", "preprocess"]),
    output:
        "{run}-{key}/metrics-tta.json",
    log:
        "{run}-{key}/logs/evaluate_tta.log",


rule pool_folds:
    input:
        session.fold_metrics,
    output:
        "{runs}-folds/metrics.json",
    log:
        "{runs}-folds/pool_folds.log",
    localrule: True
    shell:
        PYTHON + " -m feast.evaluation.folds {output:q} {input:q}" + LOGGED
