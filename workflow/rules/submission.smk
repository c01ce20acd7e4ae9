from feast.pipeline.allocation import job_variables, refuse_futile_retry


rule submission:
    input:
        session.submissions,
    localrule: True


rule submission_job:
    input:
        session.inputs("submission"),
    output:
        "{folder}/submission-{key}.zip",
    log:
        "{folder}/logs/submission-{key}.log",
    threads: session.cores
    resources:
        retry_guard=refuse_futile_retry,
    params:
        step="submission",
        srun=srun_tasks,
        allocation=job_variables,
    shell:
        "export {params.allocation}; " + JOB
