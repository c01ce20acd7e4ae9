"""The cached stages differ only in what they read and in their Python, under preprocess/stages/."""

READS = {
    "ingest": [],
    "voxelize": ["ingest"],
    "range_images": ["ingest"],
    "correspondences": ["ingest", "voxelize", "range_images"],
    "neighbors": ["ingest", "voxelize"],
    "serialize": ["ingest", "voxelize"],
    "sampling": ["ingest"],
    "patches": ["ingest"],
    "image_features": ["ingest", "voxelize", "range_images", "correspondences"],
}
READS["image_features"].append("fetch_encoder")
READS |= session.own_stages(besides=READS)


rule preprocess:  # the stages that the model needs
    input:
        session.outputs("preprocess"),
    localrule: True


for stage, reads in READS.items():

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
            session.inputs(stage, reads=reads),
        output:
            DONE / f"{stage}-{{key}}",
        log:
            f"logs/{stage}-{{key}}.log",
        threads: session.stage_threads(stage)
        shell:
            STAGE_JOB
