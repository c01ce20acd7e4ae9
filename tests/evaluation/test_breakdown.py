import json
import re
import shutil

import numpy as np
import pytest
import zarr

from feast.evaluation.breakdown import ByDistance, WorstFrames
from feast.evaluation.evaluate import evaluate
from feast.report.job import write_report
from feast.report.page import render_report
from feast.training.trainer import train
from preprocess.datasets.semantickitti.dataset import SemanticKitti
from preprocess.stages.ingest import INGEST
from tests.tiny import built, street


def test_distance_bands_worked_on_paper():
    bands = ByDistance(SemanticKitti)
    xyz = np.array([[3, 4, 0], [0, 0, -9], [1, 0, 0], [0, 500, 0]], np.float32)
    # The third point has no label and the fifth is masked.
    bands.add(xyz, np.array([0, 0, -1, 1, 1]), np.array([0, 1, 0, 1, -1]), has_sensor=True)
    assert bands.scores()["bands"] == [
        {"from": 5, "to": 10, "points_scored": 2, "miou_present": 0.5, "oa": 0.5},
        {"from": 100, "to": None, "points_scored": 1, "miou_present": 1, "oa": 1},
    ]


def test_only_the_worst_frames_are_kept(folder):
    plan = built(folder)
    worst, frames = WorstFrames(plan.dataset), plan.splits["train"] + plan.splits["val"]
    for tenths, frame_id in zip([3, 1, 7, 5, 2, 6, 4], frames, strict=True):
        truth = plan.store.frame(frame_id).load(INGEST).classes
        worst.add(frame_id, truth, np.where(np.arange(len(truth)) % 10 < tenths, 0, truth), 0)
    drawn = worst.described(plan.store)
    assert [one["frame"] for one in drawn] == [frames[place] for place in (2, 5, 3, 6, 0, 4)]
    assert drawn[0]["score"] == pytest.approx(0.3, abs=0.02)
    assert drawn[0]["classes"] == ["car", "road", "building"]


def test_the_parts_add_up_and_the_report_needs_only_the_runs_folder(folder):
    plan = built(folder)
    train(plan, plan.run_folder, threads=1)
    metrics = evaluate(plan, plan.run_folder, threads=1)
    points, ids = map(np.concatenate, zip(street(800), street(801), strict=True))
    right = zarr.open_group(plan.run_folder / "predictions.zarr", mode="r")["labels"][:] == ids
    far = (np.linalg.norm(points[:, :3], axis=1) >= 10) & (ids > 0)
    last = metrics["by_distance"]["bands"][-1]
    assert (last["from"], last["points_scored"], last["oa"]) == (10, far.sum(), right[far].mean())
    inside, outside = metrics["in_camera_view"]["camera_on"], metrics["outside_camera_view"]
    assert inside["points_scored"] + outside["points_scored"] == np.count_nonzero(ids)
    assert outside["points_scored"] > np.count_nonzero(ids[points[:, 0] < 0])

    (plan.run_folder / "metrics.json").write_text(json.dumps(metrics))
    write_report(plan)
    run = shutil.move(plan.run_folder, folder / "it's moved")
    shutil.rmtree(folder / "cache")
    text = json.dumps(metrics).replace('"road"', '"<b>car"').replace('"building"', '"\\"></script>"')
    (run / "metrics.json").write_text(text)
    page = render_report(run)
    assert "&lt;b&gt;car" in page and "<b>" not in page and page.count("</script>") == 1
    assert re.findall(r'src="(.{5})', page) == ["data:"] * 6 and "Seed 0." in page

    added = ("by_distance", "outside_camera_view", "worst_frames", "speed", "version")
    (run / "metrics.json").write_text(json.dumps({name: metrics[name] for name in metrics.keys() - added}))
    assert "Confusion" in render_report(run)
