rule evaluate:
    input:
        session.outputs("evaluate"),
    localrule: True


rule evaluate_job:
    input:
        session.inputs("evaluate"),
    output:
        "{run}-{key}/metrics.json",
    log:
        "{run}-{key}/logs/evaluate.log",
    threads: workflow.cores
    params:
        step="evaluate",
    shell:
        JOB
