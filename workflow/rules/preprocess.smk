"""The cached stages differ only in their Python, under preprocess/stages/."""

from preprocess.stages.catalogue import STAGES


rule preprocess:
    input:
        session.needed_stages,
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
            STATE / "done" / f"{stage}-{{key}}",
        log:
            f"logs/{stage}-{{key}}.log",
        threads: session.stage_threads(stage)
        params:
            step=stage,
            srun=srun_tasks,
        shell:
            JOB
