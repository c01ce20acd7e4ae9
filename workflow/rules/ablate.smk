"""With no output, the rule runs on every call, so the tables are printed even when all runs are finished."""


rule ablate:
    input:
        session.ablation_scores,
    localrule: True
    params:
        studies=session.frozen_studies,
    shell:
        PYTHON + " -m feast.report.ablations {params.studies:q}"
