"""`feast-mamba export`, and what reads its files."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import feast
from feast.cli.main import main
from feast.training.trainer import new_network
from tests.auto.towns import auto_settings, town, write_tile
from tests.tiny import build, built, plan_of, settings, street, write_dataset

EXAMPLE = Path(__file__).parents[2] / "examples/onnx_labels.py"
STORED = Path(__file__).parents[1] / "stored"
MODEL = {
    "camera": False,
    "range_image": False,
    "scanned_levels": 1,
    "columns": 1.0,
    "relative_intensity": True,
}


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-place")
    write_dataset(folder / "raw")
    plan = built(folder, model=MODEL, train={"epochs": 4, "lr": 0.01, "keep": "last"})
    feast.train(plan, plan.run_folder, threads=1)
    return plan


@pytest.fixture
def file(plan, tmp_path):
    main(["export", str(plan.run_folder), "--out", str(tmp_path / "shared.safetensors")])
    return tmp_path / "shared.safetensors"


def test_the_file_alone_labels_and_scores_as_its_run_does(plan, file, tmp_path):
    points, root = street(800)[0], plan.config.dataset.root
    np.save(tmp_path / "scan.npy", points)
    main(
        ["predict", str(file), str(tmp_path / "scan.npy"), "--out", str(tmp_path / "out"), "--format", "npy"]
    )
    labels = feast.Labeller(plan.run_folder, threads=1).label(points)
    np.testing.assert_array_equal(np.load(tmp_path / "out/scan.npy"), labels)
    assert len(set(labels)) > 1
    assert feast.evaluate(file, root)["confusion"] == feast.evaluate(plan.run_folder, root)["confusion"]
    assert b"private-place" not in file.read_bytes()


def test_fine_tuning_starts_from_the_files_weights(plan, file):
    written = settings(plan.config.dataset.root.parent, model=MODEL, train={"init_from": file})
    started = new_network(plan_of(written).config)[1].state_dict()
    assert all(torch.equal(started[name], value) for name, value in load_file(file).items())


def test_a_run_of_the_first_release_exports(tmp_path):
    run, points = STORED / "format-1/run", street(800)[0]
    feast.export(run, tmp_path / "old.safetensors")
    labels = [feast.Labeller(one, threads=1).label(points) for one in (run, tmp_path / "old.safetensors")]
    np.testing.assert_array_equal(*labels)


def test_mistakes_are_explained_and_nothing_is_replaced(plan, file, tmp_path):
    before = file.read_bytes()
    (tmp_path / "cut.safetensors").write_bytes(before[:-100])
    shutil.copy(plan.run_folder / "model.safetensors", tmp_path)
    with_range = shutil.copytree(plan.run_folder, tmp_path / "camera")
    written = (with_range / "config.yaml").read_text()
    (with_range / "config.yaml").write_text(written.replace("range_image: false", "range_image: true"))
    for mistake, message in (
        (lambda: feast.export(plan.run_folder, file), "exists"),
        (lambda: feast.export(plan.run_folder, tmp_path / "model.pt"), "no known format"),
        (lambda: feast.export(with_range, tmp_path / "camera.onnx"), "points-only"),
        (lambda: feast.Labeller(tmp_path / "cut.safetensors"), "damaged"),
        (lambda: feast.Labeller(tmp_path / "model.safetensors"), "weights alone"),
        (lambda: feast.evaluate(file), "ROOT"),
    ):
        with pytest.raises(feast.InputError, match=message):
            mistake()
    assert file.read_bytes() == before


def test_a_file_cannot_put_code_outside_its_own_folder(file, tmp_path):
    with safe_open(file, "pt") as opened:
        notes = json.loads(opened.metadata()["feast_mamba"])
    notes["run"]["code"] = {str(tmp_path / "planted.py"): ""}
    save_file(load_file(file), tmp_path / "edited.safetensors", {"feast_mamba": json.dumps(notes)})
    with pytest.raises(feast.InputError, match="no module's path"):
        feast.Labeller(tmp_path / "edited.safetensors", trust_code=True)
    assert not (tmp_path / "planted.py").exists()


def test_onnx_labels_scans_of_any_size_without_torch(plan, tmp_path):
    model, labeller = tmp_path / "model.onnx", feast.Labeller(plan.run_folder, threads=1)
    feast.export(plan.run_folder, model)
    label = runpy.run_path(EXAMPLE)["label"]
    for points in street(801, 300)[0], street(802, 9000)[0]:
        assert (label(model, points) == labeller.label(points, force=True)).mean() >= 0.995
    with pytest.raises(ValueError, match="Scale intensity"):
        label(model, points * [1, 1, 1, 255])
    np.save(tmp_path / "scan.npy", points)
    without_torch = f"import sys; sys.modules['torch'] = None; exec(open({str(EXAMPLE)!r}).read())"
    subprocess.run(
        [sys.executable, "-c", without_torch, model, "scan.npy", "out.npy"], cwd=tmp_path, check=True
    )
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), label(model, points))
    assert b"/feast/" not in model.read_bytes()


def test_onnx_labels_a_tile_as_a_run_on_patches_does(tmp_path):
    write_tile(tmp_path / "raw/train/a.las", town(0, 8000))
    write_tile(tmp_path / "raw/val/b.las", town(1, 8000))
    small = {"voxelize": {"size": 1.0, "levels": 2}, "patches": {"voxels": 500}, "dataset": {"features": []}}
    plan = build(auto_settings(tmp_path, train={"max_steps": 20}, **small))
    feast.train(plan, plan.run_folder, threads=1)
    feast.export(plan.run_folder, tmp_path / "model.onnx")
    xyz = town(2, 8000)[:, :3]
    labels = feast.Labeller(plan.run_folder, threads=1).label(xyz)
    assert len(set(labels)) > 1
    assert (runpy.run_path(EXAMPLE)["label"](tmp_path / "model.onnx", xyz) == labels).mean() >= 0.999
