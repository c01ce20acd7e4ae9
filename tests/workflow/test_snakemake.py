import ast
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from feast.config.load import WORKFLOW
from feast.config.schema import BUILT_IN_STAGES
from tests.tiny import settings, street, write_dataset, write_frame
from tests.workflow.commands import configure, jobs, run, snakemake

STAGES = ["ingest", "voxelize", "range_images", "correspondences", "neighbors", "serialize"]
ONWARD = {"train", "evaluate", "report"}


@pytest.fixture(scope="module", autouse=True)
def without_open3d(tmp_path_factory):
    """Every command here runs where Open3D does not load."""
    folder = tmp_path_factory.mktemp("no-open3d")
    (folder / "open3d.py").write_text("raise ImportError('no screen')")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flow") / 'it\'s a "folder" $HOME'
    run(folder.parent, "feast-mamba", "init", folder)
    write_dataset(folder / "raw")
    configure(folder, settings(folder))
    assert jobs(snakemake(folder)) == set(STAGES) | ONWARD
    return folder


@pytest.fixture
def work(finished):
    configure(finished, settings(finished))
    return finished


def test_a_run_has_its_files_and_nothing_runs_twice(work):
    assert "Nothing to be done" in snakemake(work)
    run_folder = (work / "results/latest").resolve()
    assert re.fullmatch(r"semantickitti-feast-[0-9a-f]{16}", run_folder.name)
    assert {"metrics.json", "config.yaml", "model.safetensors", "report.html"} <= {
        p.name for p in run_folder.iterdir()
    }
    assert "back end numba" in (run_folder / "logs/train.log").read_text()
    metrics = json.loads((run_folder / "metrics.json").read_text())
    assert {"miou", "miou_present", "macc", "oa", "per_class", "points_scored", "parameters"} <= set(metrics)


def test_the_rules_declare_what_each_stage_reads():
    text = (WORKFLOW / "rules/preprocess.smk").read_text()
    declared = ast.literal_eval(re.search(r"(?s)READS = (\{.*?\})", text)[1])
    assert declared == {name: [one.name for one in stage.reads] for name, stage in BUILT_IN_STAGES.items()}


def test_a_dry_run_lists_what_is_due_and_touches_no_file(work):
    def files():
        found = [*work.glob("[!.]*/**/*"), *work.glob(".snakemake/feast-mamba/*/*")]
        return {path: path.lstat().st_mtime_ns for path in found}

    next(work.glob(".snakemake/feast-mamba/done/voxelize-*")).unlink()  # as if another workflow had built it
    shard = next(work.glob("cache/range_images/*.zarr"))
    aside = shard.rename(work / "aside")
    try:
        before = files()
        assert jobs(snakemake(work, "--dry-run", "preprocess")) == {"range_images"}
        snakemake(work, "--dry-run", "--forceall", "--config", "results={root: 'new {x}'}")
        assert files() == before and not (work / "new {x}").exists()
    finally:
        aside.rename(shard)


@pytest.mark.parametrize(
    ("override", "stages"),
    [
        ("train={lr: 0.01}", ""),
        ("range_images={width: 32}", "range_images correspondences"),
        ("voxelize={size: 0.4}", "voxelize correspondences neighbors serialize"),
    ],
)
def test_a_setting_reruns_only_what_depends_on_it(work, override, stages):
    assert jobs(snakemake(work, "--dry-run", "--config", override)) == set(stages.split()) | ONWARD


def test_going_back_runs_nothing_and_moves_latest(work):
    snakemake(work)
    first = (work / "results/latest").resolve()
    configure(work, settings(work, neighbors={"k": 6}))
    assert jobs(snakemake(work)) == {"neighbors"} | ONWARD
    assert (work / "results/latest").resolve() != first
    configure(work, settings(work))
    assert "Nothing to be done" in snakemake(work)
    assert (work / "results/latest").resolve() == first


def test_a_replaced_scan_rebuilds_its_shard(work):
    write_frame(work / "raw", "01/000001", *street(77))
    try:
        assert re.findall(r"building (\d) of 3 shards", snakemake(work, "preprocess")) == ["1"] * len(STAGES)
        assert jobs(snakemake(work, "--dry-run")) == ONWARD
    finally:
        write_dataset(work / "raw")
    assert "Nothing to be done" in snakemake(work)


def test_forcerun_recomputes_a_stage(work):
    output = snakemake(work, "--forcerun", "voxelize")
    assert jobs(output) == {"voxelize"} and "building 3 of 3 shards" in output
    assert "Nothing to be done" in snakemake(work)


def test_forcerun_skips_nothing_that_is_forced_or_unfinished(work):
    assert jobs(snakemake(work, "--dry-run", "--forcerun", "preprocess")) == set(STAGES)
    forced = ["--forcerun", "voxelize", "--config", "neighbors={k: 7}"]
    assert jobs(snakemake(work, "--dry-run", *forced)) == {"voxelize", "neighbors"} | ONWARD


def test_forcerun_trains_afresh(work):
    output = snakemake(work, "--forcerun", "train")
    assert jobs(output) == ONWARD and "epoch 1:" in output


def test_rebuilding_the_cache_leaves_a_finished_run_alone(work):
    shutil.rmtree(work / "cache/serialize")
    assert "Nothing to be done" in snakemake(work)
    assert jobs(snakemake(work, "--dry-run", "--config", "evaluate={tta: true}")) == {
        "serialize",
        "evaluate_tta",
        "report",
    }
    assert jobs(snakemake(work, "preprocess")) == {"serialize"}


def test_inspect_shows_a_deleted_shard_and_snakemake_rebuilds_it(work):
    def summary():
        return json.loads(run(work, "feast-mamba", "inspect", "--json").stdout)

    before = summary()
    assert (
        before["complete"]
        and before["frames"] == 7
        and before["stages"]["voxelize"]["settings"]["size"] == 0.5
    )
    shutil.rmtree(before["stages"]["neighbors"]["paths"][0])
    assert not summary()["complete"]
    assert re.search(r"neighbors +to build +2/3", run(work, "feast-mamba", "inspect").stdout)
    assert "building 1 of 3 shards" in snakemake(work, "neighbors")
    assert summary() == before


def test_inspect_exports_a_frame(work):
    run(work, "feast-mamba", "inspect", "--frame", "08/000001", "--export", "frame.npz")
    arrays, (points, _) = np.load(work / "frame.npz"), street(801)
    np.testing.assert_array_equal(arrays["points"], points[:, :3])
    assert arrays["point_pixel"].shape == (1, len(points), 2) and arrays["point_visible"].shape == (
        1,
        len(points),
    )
    assert "no frame 08/9" in run(work, "feast-mamba", "inspect", "--frame", "08/9", succeeds=False).stderr


def test_a_bad_key_stops_at_once(work):
    output = snakemake(work, "--config", "train={epoch: 2}", succeeds=False)
    assert "Did you mean train.epochs?" in output and not jobs(output)


def test_init_keeps_what_is_there(work):
    before = (work / "config.yaml").read_text()
    assert "kept config.yaml" in run(work, "feast-mamba", "init", ".").stdout
    assert (work / "config.yaml").read_text() == before and (work / "slurm/config.yaml").exists()


def test_planning_and_help_load_neither_torch_nor_open3d():
    code = (
        "import sys, feast.cli.inspect, feast.pipeline.job, feast.pipeline.session as s;"
        "s.make_plan(s.resolve_configs({'preset': 'demo'})[0]); print({'torch', 'open3d'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_only_the_demo_needs_open3d(work):
    code = (
        "import importlib, pkgutil, feast, preprocess\n"
        "for package in feast, preprocess:\n"
        "    for module in pkgutil.walk_packages(package.__path__, package.__name__ + '.'):\n"
        "        try: importlib.import_module(module.name)\n"
        "        except ImportError as error: print(module.name) if 'no screen' in str(error) else None"
    )
    needing = run(work, "python", "-c", code).stdout.split()
    assert needing and all(name.startswith("preprocess.datasets.demo.") for name in needing)
    configure(work, {"preset": "demo", "cache": {"root": "demo"}})
    output = snakemake(work, "ingest", succeeds=False)
    assert "the demo needs Open3D" in output and "Traceback" not in output
