import json

import pytest
import torch

from feast.models.catalogue import build_network
from feast.training.checkpoints import read_weights
from feast.training.fine_tuning import start_from
from feast.training.trainer import blueprint_of, new_model, train
from preprocess.errors import InputError
from tests.tiny import built, plan_of, settings


@pytest.fixture
def finished(folder):
    plan = built(folder)
    summary = train(plan, threads=1)
    (plan.run_folder / "training.json").write_text(json.dumps(summary))
    return plan


def test_a_run_starts_from_anothers_weights_under_a_key_of_its_own(folder, finished):
    plan = plan_of(settings(folder, train={"init_from": str(finished.run_folder)}))
    _, weights = read_weights(finished.run_folder / "model.safetensors")
    torch.testing.assert_close(dict(new_model(plan).state_dict()), weights, atol=0, rtol=0)
    assert plan.run_key != finished.run_key


@pytest.mark.parametrize("classes", [("a", "b"), tuple("abcdefghijklmnopqrs")], ids=["fewer", "as many"])
def test_other_classes_get_a_new_head_and_keep_the_rest(finished, classes):
    path, blueprint = (
        finished.run_folder / "model.safetensors",
        blueprint_of(finished).model_copy(update={"classes": classes}),
    )
    model, (_, weights) = build_network(blueprint), read_weights(path)
    start_from(path, model, blueprint)
    changed = {name for name, value in model.state_dict().items() if not torch.equal(value, weights[name])}
    assert changed == {"classify.weight", "classify.bias"}


def test_a_mistyped_path_or_another_shape_is_an_error(folder, finished):
    with pytest.raises(InputError, match="is not a finished run"):
        plan_of(settings(folder, train={"init_from": str(folder / "reslts")}))
    with pytest.raises(InputError, match=r"does not fit.*neighbors\.k"):
        new_model(
            plan_of(settings(folder, train={"init_from": str(finished.run_folder)}, neighbors={"k": 5}))
        )
