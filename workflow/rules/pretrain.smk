"""A training like any other. For this target, the session puts parts/pretrain on top of the config."""


rule pretrain:
    input:
        session.pretrainings,
    localrule: True
