rule report:
    input:
        session.outputs("report"),
    localrule: True


rule report_job:
    input:
        session.inputs("report", reads=["evaluate", "evaluate_tta", "ingest"]),  # the clouds, for pictures
    output:
        "{run}-{key}/report.html",
    log:
        "{run}-{key}/logs/report.log",
    localrule: True
    shell:
        PYTHON + " -m feast.report.job {wildcards.key}" + LOGGED
