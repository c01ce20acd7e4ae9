"""The cached stages differ only in their Python, under preprocess/stages/."""

from preprocess.stages.catalogue import STAGES


rule preprocess:
    input:
        session.needed_manifests,
    localrule: True


for stage in STAGES:

    rule:
        name:
            stage
        input:
            session.outputs(stage),
        localrule: True

    rule:
        name:
            f"{stage}_job"
        input:
            session.inputs(stage),
        output:
            f"{{cache}}/{stage}/{{key}}.json",
        log:
            f"{{cache}}/logs/{stage}-{{key}}.log",
        threads: session.stage_threads
        params:
            step=stage,
        shell:
            JOB
