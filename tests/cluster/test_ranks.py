"""Two processes on gloo."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import zarr

from feast.config.runs import checkpoint_path
from feast.evaluation.evaluate import evaluate
from feast.models.weights import read_weights
from feast.runtime.environment import ignore_stray_ranks, is_rank
from feast.training.trainer import train
from tests.cluster.namespaces import namespaces
from tests.tiny import build, settings, street, write_frame
from tests.workflow.commands import configure, run, snakemake

STRAY = {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "4", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
SCRIPT = """
import logging, feast

logging.basicConfig(level=logging.INFO)
for folder in "run", "second":
    feast.train(feast.open_cache(), folder)
"""


def test_two_ranks_learn_and_score_as_one_does(folder, monkeypatch):
    points, ids = street(1)
    write_frame(
        folder / "raw", "00/000001", points[points[:, 0] < 0], ids[points[:, 0] < 0]
    )  # no camera sees it
    write_frame(folder / "raw", "01/000001", points, 0 * ids)  # only ignored labels
    write_frame(folder / "raw", "08/000002", *street(2))  # an odd number to score
    # Five frames make steps of 2, 2 and 1, so one rank goes without in the last.
    recipe = {"epochs": 2, "batch_size": 1, "accumulate": 2, "lr": 1e-4}
    written = settings(
        folder, train=recipe, model={"drop_path": 0, "orders": ["nearest"]}, ops={"processes": 2}
    )
    plan = build(written)
    run(folder, "feast-mamba", "init", ".")
    configure(folder, written)
    with monkeypatch.context() as patch:
        for name, value in STRAY.items():
            patch.setenv(name, value)
        assert "2 ranks" in snakemake(folder, "evaluate")

    def labels():
        return zarr.open_group(plan.run_folder / "predictions.zarr", mode="r")["labels"][:]

    shared, shared_labels = json.loads((plan.run_folder / "metrics.json").read_text()), labels()
    alone = evaluate(plan, plan.run_folder, threads=1)
    assert shared["frames"] == 3 and shared["confusion"] == alone["confusion"]
    np.testing.assert_array_equal(shared_labels, labels())

    single = build(written | {"results": {"root": str(folder / "single")}})
    losses = [
        [epoch["loss"] for epoch in summary["epochs"]]
        for summary in (
            train(single, single.run_folder, threads=1),
            json.loads((plan.run_folder / "training.json").read_text()),
        )
    ]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    heads = [
        read_weights(checkpoint_path(one.run_folder, "last"), ()).weights["classify.weight"]
        for one in (plan, single)
    ]
    torch.testing.assert_close(*heads, atol=1e-5, rtol=0)


def test_a_script_trains_as_two_ranks_under_torchrun(folder):
    written = settings(folder, train={"batch_size": 2})
    build(written)
    configure(folder, written)
    (folder / "script.py").write_text(SCRIPT)
    # torchrun's store listens on every interface, so it gets a network with nothing but loopback.
    with namespaces(["--net"], "sh", "-c", 'ip link set lo up && exec "$@"', "sh") as (inside, _):
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        command = [*inside, "env", "GLOO_SOCKET_IFNAME=lo", *torchrun, "--nproc-per-node=2", "script.py"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.count("2 ranks") == 4, done.stderr
    first, second = ((folder / name / "model.safetensors").read_bytes() for name in ("run", "second"))
    assert first == second and json.loads((folder / "run/training.json").read_text())["steps"] == 3


@pytest.mark.parametrize("absent", STRAY)
def test_only_all_of_torchruns_variables_make_a_rank_and_never_of_a_job(monkeypatch, absent):
    for name, value in STRAY.items():
        monkeypatch.setenv(name, value)
    assert is_rank()
    monkeypatch.delenv(absent)
    assert not is_rank()
    monkeypatch.setenv(absent, STRAY[absent])
    ignore_stray_ranks()
    assert not is_rank()
