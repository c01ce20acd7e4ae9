"""The adapter to Snakemake's insides, against the installed Snakemake."""

import json
import re

import pytest

from tests.workflow.commands import snakemake

SNAKEFILE = """
import json
from feast.pipeline.invocation import Invocation

call = Invocation(workflow)
remote = call.in_cluster_job
configfile: "config.yaml"

def tell(_):
    if forced := call.forces(["all"]):
        call.force("one_job")
    facts = {"executes": call.executes, "cores": call.cores, "remote": remote}
    print("facts", json.dumps(facts | {"forced": forced, "config": call.as_written(config)}))
    return []

rule all:
    input: "made"

rule one_job:
    input: tell
    output: "made"
    shell: "echo again > made"
"""
PLAIN = {"executes": True, "cores": 1, "remote": False, "forced": False, "config": {"a": 1}}


@pytest.mark.parametrize(
    ("options", "facts", "made"),
    [
        ("--config more=2", {"config": {"a": 1, "more": 2}}, ""),
        ("--dry-run --forceall", {"executes": False, "forced": True}, ""),
        ("--dag", {"executes": False}, ""),
        ("--forcerun all", {"forced": True}, "again\n"),
        ("--mode remote --target-jobs one_job:", {"remote": True}, "again\n"),
    ],
)
def test_it_tells_how_snakemake_was_called_and_forces_a_rule(tmp_path, options, facts, made):
    for name, text in {"Snakefile": SNAKEFILE, "config.yaml": "a: 1", "made": ""}.items():
        (tmp_path / name).write_text(text)
    output = snakemake(tmp_path, "--cores", "1", *options.split())
    assert json.loads(re.search(r"facts (.*)", output)[1]) == PLAIN | facts
    assert (tmp_path / "made").read_text() == made
