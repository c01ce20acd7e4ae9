rule submission:
    input:
        session.submissions,
    localrule: True


use rule train_job as submission_job with:
    input:
        session.inputs("submission", reads=["train", "preprocess"]),  # the stages of the test split
    output:
        "{folder}/submission-{key}.zip",
    log:
        "{folder}/logs/submission-{key}.log",
