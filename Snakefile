import sys

# Snakemake puts this folder first on the import path, where a script of your own, such as feast.py, would
# run in place of a package of that name.
folder = sys.path.pop(0)
from feast.config.load import WORKFLOW


include: WORKFLOW / "rules" / "all.smk"


sys.path.append(folder)


rule all:
    input:
        session.outputs("report"),
    localrule: True
