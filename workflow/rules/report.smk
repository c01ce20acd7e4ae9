rule report:
    input:
        session.outputs("report"),
    localrule: True


rule report_job:
    input:
        session.inputs("report"),
    output:
        "{run}-{key}/report.html",
    log:
        "{run}-{key}/logs/report.log",
    localrule: True
    shell:
        REPORT
