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
    params:
        step="submission",
        srun=srun_tasks,
    shell:
        JOB
