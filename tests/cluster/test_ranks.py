"""Two processes on gloo."""

import json

import numpy as np
import torch
import zarr

from feast.config.runs import checkpoint_path
from feast.evaluation.evaluate import evaluate
from feast.models.weights import read_weights
from feast.training.trainer import train
from tests.tiny import build, settings, street, write_frame
from tests.workflow.commands import configure, run, snakemake


def test_two_ranks_learn_and_score_as_one_does(folder):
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
        read_weights(checkpoint_path(one.run_folder, "last"))[1]["classify.weight"] for one in (plan, single)
    ]
    torch.testing.assert_close(*heads, atol=1e-5, rtol=0)
