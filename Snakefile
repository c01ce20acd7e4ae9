from feast.config.load import WORKFLOW


include: WORKFLOW / "rules" / "all.smk"
