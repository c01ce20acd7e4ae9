"""Kills, damage, full disks and shared caches."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import namedtuple
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import dask
import numpy as np
import pytest
from zarr.storage import LocalStore

from feast.pipeline import job, work
from feast.pipeline.session import Session
from feast.pipeline.steps import DONE, plan_steps
from feast.training.trainer import train
from preprocess.errors import InputError
from preprocess.stages import build
from preprocess.stages.build import build_stage
from tests.cluster.caches import data_file, overwrite_first_byte, shard_bytes
from tests.cluster.mortal import AlwaysDies, DiesOnce
from tests.tiny import built, plan_of, settings, write_dataset
from tests.workflow.commands import configure, jobs, run, snakemake

KILLS = int(os.environ.get("KILLS", 4))
SNAKEMAKE = [Path(sys.executable).with_name("snakemake"), "--cores", "1"]


def working_folder(folder, **overrides):
    run(folder.parent, "feast-mamba", "init", folder)
    configure(folder, settings(folder, **overrides))
    return folder


def test_after_any_kills_a_rerun_ends_as_an_undisturbed_run(tmp_path):
    """Each kill comes a random time after a job's first message. KILLS=100 makes this the long test."""
    write_dataset(tmp_path / "raw")
    recipe = {"dataset": {"root": str(tmp_path / "raw")}, "train": {"epochs": 2, "save_minutes": 0}}
    calm = built(tmp_path / "calm", **recipe)
    train(calm, calm.run_folder, threads=1)
    random, kills = np.random.default_rng(0), 0
    while kills < KILLS:
        folder = working_folder(tmp_path / f"after-{kills}", **recipe)
        status = None
        while status != 0:
            with subprocess.Popen(
                [*SNAKEMAKE, "--nolock", "train"],
                cwd=folder,
                stderr=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                start_new_session=True,
            ) as flow:
                started = (line for line in flow.stdout if b": building" in line or b"back end" in line)
                for line in started if kills < KILLS else ():
                    if random.random() < 0.6:
                        time.sleep(random.uniform(0, 2.5 if b"back end" in line else 0.8))
                        kills += flow.poll() is None
                        subprocess.run(["pkill", "-KILL", "--session", str(flow.pid)])
                        break
                flow.stdout.read()
            status = flow.returncode
            assert status in (0, -signal.SIGKILL)
        assert shard_bytes(folder / "cache") == shard_bytes(tmp_path / "calm/cache")
        assert (folder / "results/latest/model.safetensors").read_bytes() == (
            calm.run_folder / "model.safetensors"
        ).read_bytes()


@pytest.mark.parametrize("damage", [Path.unlink, overwrite_first_byte])
def test_damage_is_named_and_rebuilt_as_far_back_as_it_goes(folder, damage, caplog):
    plan = built(folder)
    whole = shard_bytes(folder / "cache")
    damage(file := data_file(plan.stage_paths("neighbors")[2]))
    shutil.rmtree(plan.stage_paths("ingest")[2])
    work.with_repairs(plan, partial(train, plan, plan.run_folder, 1))
    assert shard_bytes(folder / "cache") == whole
    assert (
        f"{file.parent} is missing or damaged" in caplog.text
        and (plan.run_folder / "model.safetensors").exists()
    )


def test_a_full_disk_keeps_the_finished_shards_and_a_rerun_builds_the_rest(folder, monkeypatch):
    plan = plan_of(settings(folder))
    first, *_ = tasks = plan.tasks("ingest")
    first.run()
    before = shard_bytes(folder / "cache")

    async def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with (
        monkeypatch.context() as patch,
        pytest.raises(SystemExit, match=r"disk or your quota is full.*Make room"),
    ):
        patch.setattr(LocalStore, "set", full)
        patch.setattr(work, "run_job", lambda *_: build_stage(tasks, workers=1, force=False))
        patch.setattr(job, "lasting_imports", nullcontext)
        patch.setattr(sys, "argv", ["job", "ingest", "key", "1", "output"])
        job.main()
    assert shard_bytes(folder / "cache") == before and list(first.path.parent.iterdir()) == [first.path]
    build_stage(tasks, workers=1, force=False)
    assert all(task.path.exists() for task in tasks)


def test_too_little_free_space_is_found_first(folder, monkeypatch):
    monkeypatch.setattr(build, "_FRAMES_WORTH_A_TRIAL", 0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(100_000))
    with pytest.raises(InputError, match=r"ingest needs about .* GB are free"):
        build_stage(plan_of(settings(folder)).tasks("ingest"), workers=1, force=False)
    assert not shard_bytes(folder / "cache")


def test_a_killed_worker_costs_its_shard_and_changes_no_byte(folder, monkeypatch):
    calm = built(folder / "calm", dataset={"root": str(folder / "raw")}, cache={"frames_per_shard": 2})
    plan = plan_of(settings(folder, cache={"frames_per_shard": 2}))
    monkeypatch.setattr(build, "_FRAMES_WORTH_PROCESSES", 0)
    build_stage([DiesOnce(**vars(task)) for task in plan.tasks("ingest")], workers=2, force=False)
    expected = {
        path: content
        for path, content in shard_bytes(calm.config.cache.root).items()
        if path.parts[0] == "ingest"
    }
    assert shard_bytes(folder / "cache") == expected and len(list((folder / "cache/ingest").iterdir())) == 4
    attempts = (folder / "cache/attempts").read_text().split()
    assert sorted(attempts) == sorted([shard.name for shard in plan.shards] + ["08-000000"])


def test_a_shard_that_kills_every_worker_stops_the_stage(folder, monkeypatch):
    monkeypatch.setattr(build, "_FRAMES_WORTH_PROCESSES", 0)
    first, *_, last = plan_of(settings(folder)).tasks("ingest")
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        pytest.raises(InputError, match=r"Dask lost its workers.*more memory"),
    ):
        build_stage([first, AlwaysDies(**vars(last))], workers=2, force=False)


def test_the_first_fault_is_told_and_leaves_no_draft(folder):
    tasks = plan_of(settings(folder)).tasks("ingest")
    next(folder.glob("raw/**/00/velodyne/000001.bin")).write_bytes(b"short")
    with pytest.raises(InputError, match="frame 00/000001"):
        build_stage(tasks, workers=2, force=False)
    assert not list(folder.glob("cache/ingest/.*"))


def test_two_workflows_share_one_cache_at_once(folder):
    shared = {"dataset": {"root": str(folder / "raw")}, "cache": {"root": str(folder / "shared")}}
    one, two, late = (working_folder(folder / name, **shared) for name in ("one", "two", "late"))
    flows = [subprocess.Popen([*SNAKEMAKE, "preprocess"], cwd=each) for each in (one, two)]
    assert [flow.wait() for flow in flows] == [0, 0]
    assert shard_bytes(folder / "shared") == shard_bytes(built(folder).config.cache.root)
    assert not jobs(snakemake(late, "preprocess"))


def test_a_large_dataset_is_spread_over_several_jobs(folder, monkeypatch):
    monkeypatch.setattr("feast.pipeline.steps._SHARDS_PER_JOB", 2)
    monkeypatch.setattr("feast.pipeline.steps._FRAMES_PER_JOB", 1)
    plan = plan_of(settings(folder, cache={"frames_per_shard": 1}))
    steps = plan_steps(plan)
    parts = [step for step in steps if step.name == "neighbors"]
    assert len(parts) == 4
    assert [path for part in parts for path in part.stands_for] == plan.stage_paths("neighbors")

    monkeypatch.chdir(folder)
    call = SimpleNamespace(
        cores=1,
        in_cluster_job=False,
        executes=False,
        as_written=dict,
        forces=lambda _: False,
        targets_beside=lambda _: None,
    )
    session = Session(call, settings(folder, cache={"frames_per_shard": 1}))
    of_training = session.inputs("train", reads=["preprocess"])(SimpleNamespace(key=plan.run_key))
    assert {str(part.output) for part in parts} < set(of_training)
    of_part = session.inputs("neighbors", reads=["voxelize"])(parts[1])
    assert of_part == [str(DONE / f"voxelize-{parts[1].plan.stage_key('voxelize')}")]
