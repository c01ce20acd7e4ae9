import json

import numpy as np
import pytest
import zarr

from feast.evaluation.confusion import Confusion
from feast.evaluation.evaluate import evaluate
from feast.evaluation.predictions import read_confidence
from feast.report.page import render_report
from feast.training.trainer import train
from preprocess.stages.ingest import INGEST
from tests.tiny import built, street, write_frame


def test_scores_worked_on_paper():
    confusion = Confusion(["a", "b", "c", "d"])
    confusion.add(np.array([0, 0, 0, 1, -1]), np.array([0, 0, 1, 1, 0]))
    confusion.add(np.array([0, 1, 1]), np.array([-1, 2, 1]))
    scores = confusion.scores()
    # a: 2 hits and 2 misses. b: 2 hits, 1 miss, 1 false alarm. c: 1 false alarm.
    assert scores["per_class"] == {"a": 0.5, "b": 0.5, "c": 0, "d": 0}
    assert (scores["miou"], scores["miou_present"], scores["points_scored"]) == (0.25, 0.5, 7)
    assert (scores["macc"], scores["oa"]) == pytest.approx(((2 / 4 + 2 / 3) / 2, 4 / 7))


def test_shuffling_a_file_shuffles_its_predictions_and_every_raw_point_is_scored(folder):
    points, ids = street(11)
    points[:3], ids[:3] = [[np.nan] * 4, [0] * 4, [np.inf] * 4], 40
    points[10:20] = points[20:30]
    shuffle = np.random.default_rng(0).permutation(len(points))
    write_frame(folder / "raw", "08/000000", points, ids)
    write_frame(folder / "raw", "08/000001", points[shuffle], ids[shuffle])
    plan = built(folder, train={"epochs": 3, "lr": 0.01})
    training, metrics = train(plan, plan.run_folder, threads=1), evaluate(plan, plan.run_folder, threads=1)

    plain, shuffled = zarr.open_group(plan.run_folder / "predictions.zarr", mode="r")["labels"][:].reshape(
        2, -1
    )
    np.testing.assert_array_equal(shuffled, plain[shuffle])
    assert (
        len(plain) == len(points) and not plain[:3].any() and {40, 50} <= set(plain[3:]) and plain[3:].all()
    )
    assert (metrics["points_scored"], metrics["points_masked"]) == (2 * np.count_nonzero(ids), 6)
    assert metrics["oa"] == pytest.approx((plain == ids)[ids > 0].mean())
    assert metrics["miou"] == training["epochs"][training["kept_epoch"] - 1]["miou"]

    frame = plan.store.frame("08/000000")
    stored = zarr.open_group(plan.run_folder / "predictions.zarr", mode="r")["confidence"][:].reshape(2, -1)
    np.testing.assert_array_equal(stored[1], stored[0][shuffle])
    assert not stored[0, :3].any() and stored[0, 3:].min() >= 1 / 19 and stored.max() <= 1
    confidence = read_confidence(plan.run_folder, frame)
    assert confidence.dtype == np.float32
    np.testing.assert_array_equal(confidence, stored[0][frame.load(INGEST).file_rows])

    metrics["data"]["missing"] = ["<b>sequence"]
    (plan.run_folder / "metrics.json").write_text(json.dumps(metrics))
    (plan.run_folder / "training.json").write_text(json.dumps(training))
    page = render_report(plan.run_folder)
    assert (
        f"{100 * metrics['oa']:.1f}" in page and "&lt;b&gt;sequence" in page and "cannot be compared" in page
    )
