import json
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest
import trimesh

from feast.cli.view import view
from feast.evaluation.predictions import prediction_entry, read_prediction
from feast.view.cameras import camera_rows
from feast.view.colours import MAGENTA
from feast.view.subject import Subject
from preprocess.cache.entry import ArraySpec
from preprocess.cache.writer import write_shard
from preprocess.errors import InputError
from preprocess.stages.correspondences import CORRESPONDENCES
from tests.datasets.writers.folder import write_folder, yard
from tests.datasets.writers.objects import write_modelnet_h5
from tests.datasets.writers.rooms import write_s3dis
from tests.tiny import P2, TR, build, built, plan_of, settings, street, write_frame

FRAME = "08/000000"
POINTS, IDS = street(800)


def write_run(plan, ids):
    entry = prediction_entry(plan.store.frame(FRAME), plan.dataset, ids.astype(np.uint16))
    specs = {"labels": ArraySpec(("point",), "")}
    write_shard(plan.run_folder / "predictions.zarr", specs, [(FRAME, entry)], {})


def vertices(path):
    return trimesh.load(path, process=False).metadata["_ply_raw"]["vertex"]["data"]


def test_a_ply_holds_the_files_points_with_truth_prediction_and_neighbours(folder):
    points = POINTS.copy()
    points[0] = np.nan
    write_frame(folder / "raw", FRAME, points, IDS)
    plan, predicted = built(folder), np.where(POINTS[:, 0] > 0, 40, 50)
    write_run(plan, predicted)
    view(plan, FRAME, folder / "it's a.ply", None, 7)
    table = vertices(folder / "it's a.ply")
    np.testing.assert_array_equal(np.stack([table[axis] for axis in "xyz"], axis=1), POINTS[1:, :3])
    np.testing.assert_array_equal(table["truth"], IDS[1:])
    np.testing.assert_array_equal(table["prediction"], predicted[1:])
    np.testing.assert_array_equal(table["error"], np.where(IDS == 0, -1, predicted != IDS)[1:])
    cells = np.floor(POINTS[1:, :3] / 0.5)
    steps = np.abs(cells - cells[table["voxel_0"] == 7][0]).max(axis=1)
    np.testing.assert_array_equal(table["neighbour"] == 4, steps == 0)
    np.testing.assert_array_equal(np.isin(table["neighbour"], [1, 3]), steps == 1)
    assert table["voxel_2"].max() + 1 == len(np.unique(cells // 4, axis=0))


def test_adjacent_voxels_are_shown_without_the_neighbors_stage(folder):
    plan = built(folder)
    subject = Subject(plan.store.frame(FRAME), plan.dataset, ["ingest", "voxelize"], voxel=7)
    assert set(subject.roles) == {0, 1, 4}


def test_a_point_is_drawn_where_the_calibration_puts_it_and_marked_when_hidden(folder):
    point, black = np.array([[8, 2, -1, 1]], np.float32), np.zeros((40, 96, 3), np.uint8)
    write_frame(folder / "raw", FRAME, point, IDS[:1], black)
    plan = built(folder)
    frame = plan.store.frame(FRAME)
    (links,) = frame.load(CORRESPONDENCES)
    links.visible[:] = False
    ((panel,),) = camera_rows(frame, linked=True)
    u, v, w = P2 @ np.r_[TR @ point[0], 1]
    height, width = panel.image.shape[:2]
    expected = np.array([v / w - 20, u / w - 48]) * height / 40 + [height / 2, width / 2]
    np.testing.assert_allclose(
        np.argwhere((panel.image == MAGENTA).all(axis=2)).mean(axis=0), expected, atol=1
    )
    for suffix in ("png", "html"):
        view(plan, FRAME, folder / f"one.{suffix}", None, None)


def test_a_large_cloud_is_thinned_before_it_is_coloured(folder, monkeypatch):
    plan = built(folder)
    write_run(plan, np.where(POINTS[:, 0] > 0, 40, 50))
    frame, stages = plan.store.frame(FRAME), plan.built_stages(FRAME)
    whole = Subject(frame, plan.dataset, stages, read_prediction(plan.run_folder, frame, plan.dataset), 7)
    monkeypatch.setattr("feast.view.subject.MOST_POINTS", 100)
    thin = whole.thinned()
    assert len(set(thin.rows)) == 100 and np.diff(thin.rows).max() < 2 * len(POINTS) / 100
    for name, colouring in thin.colourings.items():
        np.testing.assert_array_equal(colouring.values, whole.colourings[name].values[thin.rows])
    assert thin.labels["error"].title == whole.labels["error"].title

    for suffix in ("png", "html", "ply"):
        view(plan, FRAME, folder / f"out.{suffix}", None, None)
    scene = json.loads(re.search(r'application/json">(.*?)</script>', (folder / "out.html").read_text())[1])
    assert scene["xyz"]["rows"] == 100 and len(vertices(folder / "out.ply")) == len(POINTS)


def test_what_cannot_be_shown_is_said(folder, capsys):
    plan, out = plan_of(settings(folder)), folder / "out.png"
    with pytest.raises(InputError, match="not cached yet"):
        view(plan, FRAME, out, None, None)
    for task in plan.tasks("ingest"):
        task.run()
    view(plan, FRAME, out, None, None)
    assert re.search("not built yet: voxelize.*no run yet", capsys.readouterr().out, re.DOTALL)

    write_run(built(folder), IDS)
    view(plan, "08/000001", out, None, None)
    assert "has no prediction for 08/000001" in capsys.readouterr().out
    for arguments, fault in {
        (FRAME, folder / "out.gif", None, None): "the ending",
        (FRAME, out, None, -1): "no voxel -1",
        (FRAME, out, folder / "typo", None): "no run at",
        ("00/000000", out, plan.run_folder, None): "only its held-out frames",
    }.items():
        with pytest.raises(InputError, match=fault):
            view(plan, *arguments)
    view(built(folder, voxelize={"size": 1.0}), FRAME, out, plan.run_folder, None)
    write_frame(folder / "raw", FRAME, POINTS[::-1], IDS[::-1])
    with pytest.raises(InputError, match="made from other data"):
        view(built(folder), FRAME, out, plan.run_folder, None)


@pytest.mark.parametrize("preset", ["s3dis-feast", "modelnet40-pcm-tiny"])
def test_rooms_and_objects(tmp_path, preset):
    written = {"preset": preset, "dataset": {"root": str(tmp_path / "raw"), "partial": True}}
    if preset == "s3dis-feast":
        write_s3dis(tmp_path / "raw", images=True)
        written["model"] = {"camera": True, "image_encoder": "test_resnet", "pretrained": False}
    else:
        write_modelnet_h5(tmp_path / "raw")
    plan = build(written | {"cache": {"root": str(tmp_path / "cache")}})
    for suffix in ("png", "html", "ply"):
        view(plan, plan.splits["val"][0], tmp_path / f"out.{suffix}", None, None)
    assert cv2.imread(str(tmp_path / "out.png")).shape[1] == 1800
    assert ("camera" if preset == "s3dis-feast" else "sample") in vertices(tmp_path / "out.ply").dtype.names


def test_a_users_cloud_keeps_its_map_coordinates_and_ids(tmp_path):
    write_folder(tmp_path / "raw")
    written = {"preset": "folder-feast-points", "dataset": {"root": str(tmp_path / "raw")}}
    plan = build(written | {"cache": {"root": str(tmp_path / "cache")}})
    view(plan, "yard0", tmp_path / "out.ply", None, None)
    table = vertices(tmp_path / "out.ply")
    written_back = np.stack([table[name] for name in ("x", "y", "z", "truth")], axis=1)
    np.testing.assert_allclose(written_back, yard(0)[:, [0, 1, 2, 4]], rtol=0, atol=1e-4)


def test_looking_does_not_load_torch():
    code = "import sys, feast.cli.view, feast.cli.check, feast.report.page; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
