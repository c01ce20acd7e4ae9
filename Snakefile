from feast.config.load import WORKFLOW


include: WORKFLOW / "rules" / "all.smk"


rule all:
    input:
        session.outputs("report"),
    localrule: True
