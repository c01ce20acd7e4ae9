"""`feast-mamba evaluate`."""

import json
import os
import shutil

import numpy as np
import pytest

import feast
from feast.cli.main import main
from feast.evaluation.evaluate import evaluate
from tests.datasets.writers.folder import write_folder
from tests.datasets.writers.nuscenes import write_nuscenes
from tests.tiny import build, built, street, write_dataset, write_frame


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    write_dataset(folder / "raw")
    plan = built(folder, model={"camera": False}, train={"epochs": 4, "lr": 0.01, "keep": "last"})
    feast.train(plan, plan.run_folder, threads=1)
    return plan


def accuracy(plan, *seeds):
    labeller, right = feast.Labeller(plan.run_folder, threads=1), []
    for points, ids in map(street, seeds):
        right += list((labeller.label(points) == ids)[ids > 0])
    return pytest.approx(np.mean(right))


def save(path, seed, ids=(0, 40, 50)):
    points, raw = street(seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, points)
    np.savetxt(path.with_suffix(".labels"), np.select([raw == 0, raw == 40, raw == 50], ids), "%d")


def test_the_runs_own_split_gives_its_own_metrics(plan, capsys):
    metrics = evaluate(plan, plan.run_folder, threads=1)
    main(["evaluate", str(plan.run_folder), str(plan.config.dataset.root), "--json"])
    assert json.loads(capsys.readouterr().out)["confusion"] == metrics["confusion"]
    main(["evaluate", str(plan.run_folder)])
    assert f"{100 * metrics['per_class']['road']:.1f}" in capsys.readouterr().out


def test_another_split_or_named_frames(plan):
    assert feast.evaluate(plan.run_folder, split="train")["oa"] == accuracy(plan, 0, 1, 2, 100, 101)
    assert feast.evaluate(plan.run_folder, frames=["01", "00/000002"])["oa"] == accuracy(plan, 2, 100, 101)
    with pytest.raises(feast.InputError, match="lacks 05"):
        feast.evaluate(plan.run_folder, frames=["01", "05"])


def test_another_download_is_never_scored_on_its_training_frames_unasked(plan, tmp_path):
    write_frame(tmp_path, "03/000000", *street(7))
    with pytest.raises(feast.InputError, match="--frames or --split"):
        feast.evaluate(plan.run_folder, tmp_path)
    assert feast.evaluate(plan.run_folder, tmp_path, frames=["03"])["oa"] == accuracy(plan, 7)
    write_frame(tmp_path, "08/000000", *street(8))
    assert feast.evaluate(plan.run_folder, tmp_path)["oa"] == accuracy(plan, 8)


def test_a_folder_of_files_in_the_runs_ids_or_its_own(plan, tmp_path):
    save(tmp_path / "same/a.npy", 7)
    save(tmp_path / "same/b.npy", 8)
    assert feast.evaluate(plan.run_folder, tmp_path / "same")["oa"] == accuracy(plan, 7, 8)
    assert feast.evaluate(plan.run_folder, tmp_path / "same", frames=["b"])["oa"] == accuracy(plan, 8)

    root = tmp_path / "own"
    save(root / "train/a.npy", 7, ids=(3, 1, 2))
    save(root / "val/b.npy", 8, ids=(3, 1, 2))
    with pytest.raises(feast.InputError, match=r"has the id 2, .*--map"):
        feast.evaluate(plan.run_folder, root)
    (root / "classes.txt").write_text("1 Road\n2 wall\n3 clutter\n")
    scores = feast.evaluate(plan.run_folder, root, classes={"wall": "building"})
    assert scores["oa"] == accuracy(plan, 8)
    assert scores["not_scored"] == {"clutter": np.count_nonzero(street(8)[1] == 0)}


def test_another_benchmark_by_the_names_of_its_classes(plan, tmp_path):
    write_nuscenes(tmp_path)
    forced = feast.predict.scoring.Options(force=True)
    scores = feast.evaluate(
        plan.run_folder, tmp_path, dataset="nuscenes", classes={"driveable_surface": "road"}, options=forced
    )
    assert scores["class_points"]["road"] and "driveable_surface" not in scores["not_scored"]


def test_a_run_is_not_scored_on_its_own_output_unasked(plan, tmp_path):
    np.savetxt(tmp_path / "scan.csv", street(800)[0], delimiter=",", header="x,y,z,intensity", comments="")
    main(["predict", str(plan.run_folder), str(tmp_path / "scan.csv"), "--out", str(tmp_path / "out")])
    with pytest.raises(feast.InputError, match="as `predict` wrote it"):
        feast.evaluate(plan.run_folder, tmp_path / "out")
    os.utime(tmp_path / "out/scan.csv", (0, 0))  # as if someone had checked and saved it
    assert feast.evaluate(plan.run_folder, tmp_path / "out")["oa"] == 1


def test_a_stopped_run(plan, tmp_path):
    stopped = shutil.copytree(plan.run_folder, tmp_path / "run")
    for name in ("training.json", "model.safetensors"):
        (stopped / name).unlink()
    save(tmp_path / "data/a.npy", 7)
    scores = feast.evaluate(stopped, tmp_path / "data")
    assert scores["oa"] == accuracy(plan, 7) and scores["weights"].endswith("last.safetensors")


def test_a_folder_run_on_its_own_held_out_clouds(tmp_path):
    write_folder(tmp_path / "raw", 400)
    written = {"preset": "folder-feast-points", "dataset": {"root": str(tmp_path / "raw")}}
    written |= {
        "cache": {"root": str(tmp_path / "cache")},
        "model": {"size": "small"},
        "train": {"epochs": 1},
    }
    plan = build(written)
    summary = feast.train(plan, tmp_path / "run", threads=1)
    copy = shutil.copytree(tmp_path / "raw", tmp_path / "copy")
    scores = [
        feast.evaluate(tmp_path / "run", root, frames=plan.splits["val"])["oa"] for root in (None, copy)
    ]
    assert scores == pytest.approx([summary["epochs"][-1]["oa"]] * 2, abs=0.002)
