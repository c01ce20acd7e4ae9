"""cache.local"""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from feast.pipeline.plan import Plan
from feast.pipeline.work import run_step, with_repairs
from preprocess.cache.local_copy import local_folder
from preprocess.stages.ingest import INGEST
from tests.cluster.caches import overwrite_first_byte, shard_bytes
from tests.tiny import built, plan_of, settings

POINTS = "xyz/c.0.0"


@pytest.fixture
def plan(folder):
    return replace(built(folder), copies=folder / "node")


def read(plan):
    """As a new job would."""
    return replace(plan).store.frame("00/000000").load(INGEST).xyz


def source_and_copy(plan):
    source = plan.stage_paths("ingest")[0]
    return source, plan.copies / "ingest" / source.name


def test_training_copies_to_the_folder_that_its_node_names_and_no_key_changes(folder, monkeypatch):
    (frozen := folder / "plan.json").write_text(
        built(folder, cache={"local": "$NODE_DISK/scratch"}).to_json()
    )
    monkeypatch.setenv("NODE_DISK", str(folder / "node"))
    plan, plain = Plan.read(frozen), plan_of(settings(folder))
    assert (plan.run_key, plan.shards) == (plain.run_key, plain.shards)
    run_step("train", plan, 1, folder / "training.json", forced=False)
    copies = shard_bytes(folder / f"node/scratch/feast-mamba-{os.getuid()}")
    assert copies.items() <= shard_bytes(folder / "cache").items()
    assert {path.parts[0] for path in copies} == set(plan.config.needed_stages)


def test_many_readers_make_one_copy_and_read_from_it(plan, monkeypatch):
    source, _ = source_and_copy(plan)
    expected, copied, copytree = read(replace(plan, copies=None)), [], shutil.copytree
    monkeypatch.setattr(shutil, "copytree", lambda *a, **k: copied.append(a[0]) or copytree(*a, **k))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read, [plan] * 4))
    (source / POINTS).unlink()
    np.testing.assert_array_equal(read(plan), expected)
    assert copied.count(source) == 1 and not list(plan.copies.rglob("*.partial"))


def test_a_damaged_copy_is_made_again_without_the_raw_data(plan, folder):
    expected, (source, copy) = read(plan), source_and_copy(plan)
    overwrite_first_byte(copy / POINTS)
    shutil.rmtree(folder / "raw")
    np.testing.assert_array_equal(read(plan), expected)
    assert (copy / POINTS).read_bytes() == (source / POINTS).read_bytes()


def test_a_damaged_source_is_rebuilt_and_copied_again(plan):
    source, copy = source_and_copy(plan)
    whole = (source / POINTS).read_bytes()
    overwrite_first_byte(source / POINTS)
    with_repairs(plan, partial(read, plan))
    assert (source / POINTS).read_bytes() == (copy / POINTS).read_bytes() == whole


def test_a_shard_that_was_forced_is_copied_again(plan):
    read(plan)
    (stale := source_and_copy(plan)[1] / "stale").touch()
    plan.tasks("ingest")[0].run(replace=True)
    read(plan)
    assert not stale.exists()


def test_without_a_usable_folder_the_cache_is_read_in_place(plan, caplog):
    plan.copies.write_text("a file")
    np.testing.assert_array_equal(read(plan), read(replace(plan, copies=None)))
    assert local_folder(Path("$NO_SUCH_VARIABLE/scratch")) is None
    assert "copying failed" in caplog.text and "is not set here" in caplog.text


def test_an_empty_variable_does_not_mean_the_working_folder(monkeypatch):
    monkeypatch.setenv("NODE_DISK", "")
    assert local_folder(Path("$NODE_DISK")) is None


@pytest.mark.parametrize("fault", ["link", "open to all", "another's"])
def test_a_folder_that_others_could_change_is_not_used(plan, folder, fault, monkeypatch, caplog):
    if fault == "link":
        (folder / "elsewhere").mkdir(0o700)
        plan.copies.symlink_to(folder / "elsewhere")
    else:
        plan.copies.mkdir(0o700)
        if fault == "open to all":
            plan.copies.chmod(0o777)
        else:
            monkeypatch.setattr(os, "getuid", lambda: plan.copies.stat().st_uid + 1)
    np.testing.assert_array_equal(read(plan), read(replace(plan, copies=None)))
    assert not list(plan.copies.iterdir()) and "is read in place" in caplog.text
