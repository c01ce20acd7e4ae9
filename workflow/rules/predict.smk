"""The outputs are small notes. The labelled files must outlive a failed job, and a journal tells which are due."""


rule predict:
    input:
        session.prediction.outputs,
    localrule: True


rule predict_job:
    input:
        session.prediction.run,
    output:
        DONE / "predict-{key}-{share,[0-9]+}",
    log:
        "logs/predict-{key}-{share}.log",
    threads: session.prediction.threads
    resources:
        retry_guard=refuse_futile_retry,
    params:
        allocation=job_variables,
    shell:
        "export {params.allocation}; " + JOB


rule predict_summary:
    input:
        session.prediction.shares,
    output:
        DONE / "predicted-{key}",
    log:
        "logs/predict-{key}.log",
    localrule: True
    retries: 0
    shell:
        PYTHON + " -m feast.pipeline.prediction_summary {wildcards.key} {output:q} {input:q}" + LOGGED
