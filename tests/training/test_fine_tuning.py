from pathlib import Path

import pytest
import torch

from feast.config.runs import read_run_config
from feast.models.weights import read_weights
from feast.training.fine_tuning import start_from
from feast.training.trainer import train
from preprocess.errors import InputError
from tests.datasets.writers.folder import write_folder
from tests.tiny import built, new_model, plan_of, settings


@pytest.fixture
def finished(folder):
    plan = built(folder)
    train(plan, plan.run_folder, threads=1)
    return plan


def test_a_run_starts_from_anothers_weights_under_a_key_of_its_own(folder, finished):
    plan = plan_of(settings(folder, train={"init_from": str(finished.run_folder)}))
    weights = read_weights(finished.run_folder / "model.safetensors", False).weights
    torch.testing.assert_close(dict(new_model(plan).state_dict()), weights, atol=0, rtol=0)
    assert plan.run_key != finished.run_key


@pytest.mark.parametrize("classes", [("a", "b"), tuple("abcdefghijklmnopqrs")], ids=["fewer", "as many"])
def test_other_classes_get_a_new_head_and_keep_the_rest(finished, classes):
    path, blueprint = (
        finished.run_folder / "model.safetensors",
        read_weights(finished.run_folder / "model.safetensors", False).blueprint.model_copy(
            update={"classes": classes}
        ),
    )
    model, weights = blueprint.network(), read_weights(path, False).weights
    start_from(read_weights(path, False), model, blueprint)
    changed = {name for name, value in model.state_dict().items() if not torch.equal(value, weights[name])}
    assert changed == {"classify.weight", "classify.bias"}


def test_a_mistyped_path_or_another_shape_is_an_error(folder, finished):
    with pytest.raises(InputError, match="is not a run: it does not exist"):
        plan_of(settings(folder, train={"init_from": str(folder / "reslts")}))
    start = {"init_from": str(finished.run_folder)}
    with pytest.raises(InputError, match=r"has model\.size: small.*Set model\.size"):
        plan_of(settings(folder, train=start, model={"size": "base"}))
    with pytest.raises(InputError, match="Choose a preset of the same model"):
        plan_of({"preset": "folder-pcm", "train": start})


def test_the_docs_snippet_takes_the_shape_voxels_and_input_layers_of_a_stored_run(tmp_path):
    run = Path(__file__).parents[1] / "stored/format-1/run"  # it calls its intensity `remission`
    write_folder(tmp_path / "raw", 400)
    written = {"preset": "folder-feast", "dataset": {"root": tmp_path / "raw"}, "train": {"init_from": run}}
    plan, before = plan_of(written | {"cache": {"root": tmp_path / "cache"}}), read_run_config(run)
    assert (plan.config.voxelize, plan.config.model.size) == (before.voxelize, "small")
    assert "train.init_from" in plan.config.auto.reasons["voxelize.size"]
    assert plan.fingerprint.features["intensity"].mean == pytest.approx(0.498, abs=0.001)  # from 0-255
    own, weights = new_model(plan).state_dict(), read_weights(run / "model.safetensors", False).weights
    changed = {name for name, value in own.items() if not torch.equal(value, weights[name])}
    assert changed == {"classify.weight", "classify.bias"}


def test_a_run_with_a_camera_starts_one_without(folder, finished):
    plan = plan_of(settings(folder, train={"init_from": str(finished.run_folder)}, model={"camera": False}))
    own, weights = (
        new_model(plan).state_dict(),
        read_weights(finished.run_folder / "model.safetensors", False).weights,
    )
    changed = [name for name, value in own.items() if not torch.equal(value, weights[name])]
    assert len(changed) == 1 and changed[0].startswith("to_points.")
