import pytest

from preprocess.errors import InputError
from tests.cluster.own_stage import STAGES, write_stage
from tests.tiny import build, plan_of, settings
from tests.workflow.commands import configure, jobs, run, snakemake


def test_a_users_stage_has_a_rule_that_follows_its_code(folder):
    run(folder, "feast-mamba", "init", ".")
    build(settings(folder))
    write_stage(folder)
    configure(folder, settings(folder, stages=STAGES))
    assert jobs(snakemake(folder, "preprocess")) == {"heights"}
    assert "heights: building 3 of 3 shards" in snakemake(folder, "preprocess", "--forcerun", "heights")

    write_stage(folder, "in metres", "in metres, with z up")
    assert "Nothing to be done" in snakemake(folder, "heights")
    write_stage(folder, "1 * frame", "2 * frame")
    assert jobs(snakemake(folder, "heights")) == {"heights"}
    assert len(list(folder.glob("cache/heights/*"))) == 6


@pytest.mark.parametrize("name", ["train", "pool_folds", "ingest_job"])
def test_a_stage_cannot_take_the_name_of_a_rule(folder, monkeypatch, name):
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    write_stage(folder, '"heights"', repr(name))
    (folder / "my_stage.py").rename(folder / f"named_{name}.py")
    with pytest.raises(InputError, match="is taken"):
        plan_of(settings(folder, stages=[{"name": f"named_{name}:STAGE"}]))
