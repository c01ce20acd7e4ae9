"""The user's code: how it is named, keyed, kept and trusted."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import feast
from feast.data.scene import NO_FRAME
from feast.data.transforms import apply_transforms
from feast.pipeline.plan import Plan
from tests.data.test_scenes import scene_of
from tests.tiny import build, plan_of, settings, street
from tests.workflow.commands import run

MODEL = """
import pathlib
import torch
import feast
from parts import SLOPE

pathlib.Path("imported").touch()

class Network(torch.nn.Linear):
    def forward(self, batch):
        return super().forward(SLOPE * batch.xyz[: self.rows])

class Line(feast.Model):
    rows: int | None = None

    def network(self, blueprint):
        network = Network(3, len(blueprint.classes))
        network.rows = self.rows
        return network

class Unfinished(feast.Model):
    pass

class Same(feast.Transform):
    def __call__(self, scene, random):
        return scene
"""


@pytest.fixture
def written(work):
    (work / "mine.py").write_text(MODEL)
    (work / "parts.py").write_text("SLOPE = 1\n")
    return settings(work) | {"model": "mine:Line"}


def trained(written):
    plan = build(written)
    feast.train(plan, plan.run_folder, threads=1)
    return plan.run_folder


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"model": {"name": "mine:Line", "row": 3}},
            r"row is not a setting of mine:Line\. Did you mean rows\?",
        ),
        ({"model": {"name": "mine:Line", "rows": "many"}}, r"model\.rows is 'many'"),
        ({"model": "mine:Lime"}, r"mine\.py defines no Lime"),
        ({"model": "mime:Line"}, "there is no module mime"),
        ({"model": "mine.py:Line"}, "there is no module mine.py|without a folder or .py"),
        ({"model": "code/mine:Line"}, "without a folder"),
        ({"model": "mine:Network"}, r"is not a subclass of .*Model"),
        ({"model": "mine:Unfinished"}, "must define network"),
        ({"model": "feast-points"}, "choose from feast, lean, pcm"),
        ({"model": "pointnet"}, "choose from feast, lean, pcm"),
        ({"augment": {"transforms": ["mine:Line"]}}, r"is not a subclass of .*Transform"),
        ({"augment": {"transforms": [{"name": "jitter"}]}}, "deviation: Field required"),
        ({"loss": {"terms": [{"weight": 2}]}}, "it needs a name"),
        ({"stages": ["mine:Line"]}, r"is not a feast\.Stage"),
    ],
)
def test_a_mistake_is_named(written, change, message):
    with pytest.raises(feast.InputError, match=message):
        plan_of(written | change)


def test_logits_of_the_wrong_shape_are_explained(written):
    with pytest.raises(feast.InputError, match=r"logits of shape \(5, 19\).*point_to_voxel"):
        trained(written | {"model": {"name": "mine:Line", "rows": 5}})


def test_the_code_and_what_it_imports_are_in_the_key_without_comments(work, written):
    before = plan_of(written).run_key
    (work / "parts.py").write_text('"""Slopes."""\n\nSLOPE = (1)  # steep\n')
    (work / "unrelated.py").write_text("SLOPE = 2\n")
    assert plan_of(written).run_key == before
    (work / "parts.py").write_text("SLOPE = 2\n")
    assert plan_of(written).run_key != before


def test_a_waiting_job_runs_the_code_that_was_submitted(work, written):
    (work / "plan.json").write_text(plan_of(written).to_json())
    (work / "parts.py").write_text("SLOPE = 2\n")
    del sys.modules["mine"], sys.modules["parts"]
    Plan.read(work / "plan.json")
    assert sys.modules["mine"].SLOPE == 1


def test_a_strangers_run_imports_nothing_until_it_is_trusted(work, written, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    shutil.copytree(trained(written), elsewhere / "run")
    labels = feast.Labeller(elsewhere / "run", threads=1, trust_code=True).label(street(800)[0])
    np.save(elsewhere / "scan.npy", street(800)[0])
    for name in ("mine.py", "parts.py"):  # even where it could be found
        (elsewhere / name).write_text("open('imported', 'w'); SLOPE = -1")
    predict = ("predict", "run", "scan.npy", "--out", "out", "--format", "npy")
    for arguments in (predict, ("evaluate", "run")):
        assert "--trust-code" in run(elsewhere, "feast-mamba", *arguments, succeeds=False).stderr
    (elsewhere / "config.yaml").write_text(yaml.safe_dump(settings(work, train={"init_from": "run"})))
    assert "mine:Line" in run(elsewhere, "feast-mamba", "inspect", succeeds=False).stderr
    assert not (elsewhere / "imported").exists()
    run(elsewhere, "feast-mamba", *predict, "--trust-code")  # from the run's own copy
    np.testing.assert_array_equal(np.load(elsewhere / "out/scan.npy"), labels)


def test_an_exported_file_brings_its_code_and_needs_trust(work, written):
    folder, points = trained(written), street(800)[0]
    labels = feast.Labeller(folder, threads=1, trust_code=True).label(points)
    feast.export(folder, "line.safetensors", trust_code=True)
    shutil.rmtree(folder)
    (work / "mine.py").unlink()
    for use in feast.Labeller, feast.load_model:
        with pytest.raises(feast.InputError, match="trust_code"):
            use("line.safetensors")
    found = feast.Labeller("line.safetensors", threads=1, trust_code=True).label(points)
    np.testing.assert_array_equal(found, labels)


def test_the_weights_file_cannot_name_code_that_the_config_does_not(work, written):
    theirs, ours = trained(written), trained(settings(work, model={"camera": False}))
    shutil.copy(theirs / "model.safetensors", ours)
    for opening in (lambda: feast.Labeller(ours), lambda: feast.load_model(ours / "model.safetensors")):
        with pytest.raises(feast.InputError, match="needs code that is not feast-mamba's: mine:Line"):
            opening()


@pytest.mark.parametrize(
    "change",
    [
        {"model": "mine:Line"},
        {"model": {"name": "feast", "backbone": "mine:Line"}},
        {"stages": ["mine:Line"]},
        {"dataset": {"name": "mine:Line"}},
    ],
)
def test_no_way_of_naming_code_passes_unasked(work, written, change):
    stored = shutil.copytree(Path(__file__).parents[1] / "stored/format-1/run", work / "run")
    (stored / "config.yaml").write_text(
        yaml.safe_dump(yaml.safe_load((stored / "config.yaml").read_text()) | change)
    )
    with pytest.raises(feast.InputError, match="--trust-code"):
        feast.Labeller(stored)
    assert not (work / "imported").exists()


def test_a_run_with_only_a_transform_of_its_own_needs_no_trust(work, written):
    folder = trained(settings(work, model={"camera": False}, augment={"transforms": ["mine:Same"]}))
    assert len(feast.Labeller(folder, threads=1).label(street(800)[0])) == len(street(800)[0])


def test_another_folders_config_needs_trust_too(work, written, monkeypatch):
    build(written)
    (work / "config.yaml").write_text(yaml.safe_dump(written))
    monkeypatch.chdir(work / "raw")
    with pytest.raises(feast.InputError, match="trust_code=True"):
        feast.open_cache(work)
    assert len(feast.open_cache(work, trust_code=True)) == 7


def test_fine_tuning_a_model_that_the_config_names(written):
    start = trained(written)
    tuned = trained(written | {"train": {"init_from": str(start), "epochs": 1, "lr": 1e-9}})
    before, after = (feast.load_model(one / "model.safetensors", trust_code=True) for one in (start, tuned))
    torch.testing.assert_close(before.weight, after.weight)


class Lift(feast.Transform):
    def __call__(self, scene, random):
        return replace(scene, xyz=scene.xyz + np.float64([0, 0, 1]))


class Brighten(feast.Transform):
    voids = ("pixels",)

    def __call__(self, scene, random):
        return replace(scene, features=2 * scene.features)


class InPlace(feast.Transform):
    def __call__(self, scene, random):
        scene.xyz[:] = 0
        return scene


def test_a_transform_voids_what_it_declares_and_cannot_reach_the_cache():
    scene = replace(scene_of(np.ones((4, 3))), intact=True)
    lifted, brighter = (apply_transforms(scene, [one], None) for one in (Lift(), Brighten()))
    assert not lifted.intact and lifted.xyz.dtype == np.float32 and (lifted.source == 0).all()
    assert brighter.intact and (brighter.source == NO_FRAME).all()
    with pytest.raises(ValueError, match="read-only"):
        apply_transforms(scene, [InPlace()], None)
