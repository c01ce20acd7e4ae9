"""What holds for either baseline."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import zarr
from torch.nn import functional

from feast.config.load import resolve_configs
from feast.evaluation.evaluate import evaluate
from feast.nn.recomputation import checkpoint_activations
from feast.ops.backend import set_backend
from feast.predict.labeller import Labeller
from feast.training.trainer import train
from preprocess.capture import COLOUR, NORMAL
from preprocess.errors import InputError
from tests import tiny
from tests.baselines.clouds import network, random_batch, random_cloud, with_random_norms

either = pytest.mark.parametrize("name", ["spunet", "ptv3"])


def written(folder, name, **overrides):
    settings = tiny.settings(folder, preset=f"semantickitti-{name}", **overrides)
    return settings | {"model": {"size": "small"}}


@pytest.mark.parametrize(
    ("preset", "features", "classes", "pointcepts"),
    [
        ("semantickitti-spunet", ("intensity",), 19, 39_149_747),
        ("nuscenes-spunet", ("intensity",), 16, 39_149_456),
        ("s3dis-spunet", COLOUR + NORMAL, 13, 39_157_165),
        ("scannet-spunet", COLOUR + NORMAL, 20, 39_157_844),
        ("semantickitti-ptv3", ("intensity",), 19, 46_159_507),
        ("nuscenes-ptv3", ("intensity",), 16, 46_159_312),
        ("s3dis-ptv3", COLOUR + NORMAL, 13, 46_167_117),
        ("scannet-ptv3", COLOUR + NORMAL, 20, 46_167_572),
    ],
)
def test_the_presets_have_pointcepts_numbers_of_parameters(preset, features, classes, pointcepts, tmp_path):
    (config,) = resolve_configs({"preset": preset, "dataset": {"root": str(tmp_path)}})
    assert (config.features, len(config.source.class_map.names)) == (features, classes)
    with torch.device("meta"):
        model = network(levels=5, features=features, classes=classes, **config.model.model_dump())
    assert sum(parameter.numel() for parameter in model.parameters()) == pointcepts


@either
@torch.no_grad()
def test_a_clouds_logits_do_not_depend_on_its_batch(name):
    model, counts = with_random_norms(network(name)), (500, 1, 30, 200)
    alone = torch.cat([model(random_cloud(count)) for count in counts])
    torch.testing.assert_close(model(random_batch(*counts)), alone, atol=1e-3, rtol=1e-4)


@either
@pytest.mark.parametrize("counts", [(1,), (2,), (1, 150)])
@pytest.mark.parametrize("mixed_precision", [False, True])
def test_every_parameter_has_a_finite_gradient(name, counts, mixed_precision):
    model, batch = network(name, levels=5), random_batch(*counts, levels=5)
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed_precision):
        logits = model(batch)
    functional.cross_entropy(logits.float(), batch.classes).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@either
def test_recomputing_changes_no_gradient(name):
    batch, gradients = random_batch(200, 20), []
    for recomputes in False, True:
        model = network(name)
        if recomputes:
            checkpoint_activations(model)
        functional.cross_entropy(model(batch), batch.classes).backward()
        gradients.append([parameter.grad for parameter in model.parameters()])
    torch.testing.assert_close(*gradients, atol=0, rtol=0)


@pytest.fixture
def on_the_reference():
    set_backend("reference")
    yield
    set_backend("auto")


@either
def test_a_step_stays_on_its_device_and_reads_no_value(name, on_the_reference):
    """Tensors on `meta` have no values, and do not mix with the CPU's."""
    model = network(name).to("meta")
    model(random_batch(200, 3).to("meta")).sum().backward()


@either
def test_it_trains_evaluates_and_predicts(name, folder):
    recipe = {"epochs": 8, "lr": 0.01, "block_lr_scale": 1, "validate_every": 8, "keep": "last"}
    plan = tiny.build(written(folder, name, train=recipe | {"max_voxels": 1000}))
    summary = train(plan, plan.run_folder, threads=1)
    (plan.run_folder / "training.json").write_text(json.dumps(summary))
    assert evaluate(plan, plan.run_folder, threads=1)["oa"] > 0.85
    points = tiny.street(800)[0]  # frame 08/000000
    evaluated = zarr.open_group(plan.run_folder / "predictions.zarr", mode="r")["labels"][: len(points)]
    np.testing.assert_array_equal(Labeller(plan.run_folder, threads=1).label(points), evaluated)


@either
@pytest.mark.parametrize("levels", [1, 6])
def test_too_few_or_too_many_levels_are_refused(name, levels, tmp_path):
    with pytest.raises(InputError, match="takes 2 to 5 levels"):
        resolve_configs(written(tmp_path, name, voxelize={"levels": levels}))


def test_the_settings_load_no_torch():
    code = "import sys, feast.models.ptv3, feast.models.spunet; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
