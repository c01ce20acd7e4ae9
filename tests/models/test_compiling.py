"""`torch.compile` on whole networks."""

import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import feast
from feast.nn.recomputation import checkpoint_activations
from feast.training.compiling import better_pass, for_any_size
from tests.tiny import build, new_model, sample, settings, write_dataset

MODELS = {
    "feast": {"size": "small", "image_encoder": "test_resnet", "pretrained": False, "image_maps": 1},
    "spunet": {"size": "small"},
    "pcm-tiny": {"size": "small", "points": 2000},
}


def plan_of(folder, model, **overrides):
    write_dataset(folder / "raw")
    written = settings(folder, preset=f"semantickitti-{model}", voxelize={"levels": 2}, **overrides)
    return build(written | {"model": MODELS[model]})


@pytest.mark.parametrize("model", MODELS)
def test_a_training_pass_is_one_graph_for_any_cloud(model, tmp_path):
    plan = plan_of(tmp_path, model)
    network, graphs, sizes, images = new_model(plan).train(), [], set(), set()
    checkpoint_activations(network)
    torch.compiler.reset()
    compiled = for_any_size(network, backend=lambda graph, _: graphs.append(graph) or graph)
    for seed in range(3):
        random = np.random.default_rng(seed)
        batch = feast.collate([sample(plan, one, random) for one in plan.splits["train"][seed : seed + 2]])
        sizes.add(batch.levels[0].sizes)
        images.add(model == "feast" and len(batch.camera_view.images))
        logits = [
            torch.manual_seed(0) and feast.Prediction.of(one(batch)).logits for one in (compiled, network)
        ]
        assert (logits[0].argmax(1) == logits[1].argmax(1)).float().mean() > 0.95
    assert (len(graphs), len(sizes), len(images) > 1) == (1, 3, model == "feast")


class Timed(nn.Module):
    """Each pass moves a made-up clock on."""

    def __init__(self):
        super().__init__()
        self.layers, self.clock = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout()), 0

    def forward(self, batch, seconds=2):
        self.clock += seconds
        return self.layers(batch.xyz)


@pytest.mark.parametrize(
    ("compiled", "is_taken"),
    [
        (lambda network, batch: network(batch, seconds=1), True),
        (lambda network, batch: network(batch, seconds=3), False),
        (lambda network, batch: network(batch, seconds=1).flip(1), False),
        (lambda network, batch: (logits := network(batch, seconds=1)) * 3 - 2 * logits.detach(), False),
        (lambda network, batch: 1 / 0, False),
    ],
    ids=["faster", "slower", "other logits", "other gradients", "failing"],
)
def test_a_compiled_pass_is_taken_only_if_it_is_right_and_faster(compiled, is_taken, monkeypatch):
    network, batch = Timed(), SimpleNamespace(xyz=torch.randn(50, 3))
    monkeypatch.setattr(time, "perf_counter", lambda: network.clock)
    chosen = better_pass(network, partial(compiled, network), batch)
    assert (chosen is not network) == is_taken
    assert not network.layers[1].running_mean.any() and network.layers[0].weight.grad is None


def test_training_compiles_once_its_norms_have_settled(tmp_path, monkeypatch):
    passes = []

    def compile(network, **_):
        passes.append(network.stem.norm.momentum)
        return network

    monkeypatch.setattr(torch, "compile", compile)
    plan = plan_of(tmp_path, "spunet", ops={"compile": True}, train={"epochs": 3, "validate_every": 3})
    assert feast.train(plan, tmp_path / "run")["steps"] == 15 and passes == [0.1]
