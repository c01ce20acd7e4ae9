"""Runs where snakemake itself does, since compute nodes are often offline."""


rule fetch_encoder:
    input:
        session.outputs("fetch_encoder"),
    localrule: True


rule fetch_encoder_job:
    input:
        session.inputs("fetch_encoder"),
    output:
        DONE / "fetch_encoder-{key}",
    log:
        "logs/fetch_encoder-{key}.log",
    localrule: True
    priority: 1  # a failed download shows before any heavy work
    shell:
        JOB
