"""What training on a GPU relies on, as far as it shows without one; then the real thing."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import zarr

from feast.data.batch import map_tensors
from feast.evaluation.evaluate import evaluate
from feast.runtime.runtime import Runtime, naming_memory
from feast.training.trainer import train
from feast.training.update import accumulate_gradients
from preprocess.errors import InputError
from tests.ops.comparison import using
from tests.tiny import build, settings, trainer_of

MODELS = {"feast": None, "pcm-tiny": {"size": "small", "dela": True, "points": 256}}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def plan_for(folder, model, **overrides):
    written = settings(folder, preset=f"semantickitti-{model}", **overrides)
    return build(written | {"model": MODELS[model] or written["model"]})


@pytest.mark.parametrize("model", MODELS)
def test_forward_and_backward_read_nothing_back_from_the_device(folder, model, monkeypatch):
    """Meta tensors have no values, so whatever would make the host wait for a GPU raises."""
    for operator in ("mamba.bidirectional_scan", "layers.submanifold_conv"):  # on a GPU these are kernels
        monkeypatch.setattr(f"feast.nn.{operator}", lambda x, *_, **__: x)
    running = trainer_of(plan_for(folder, model, train={"batch_size": 2}), threads=1)
    passes, network = next(running.batches()).microbatches, running.model.to("meta")
    runtime = Runtime(torch.device("meta"), 0, False)
    with using("reference"):
        _, means = accumulate_gradients(network, passes, 2, running.config, runtime, 0)
    assert means["loss"].is_meta and next(network.parameters()).grad.is_meta


def test_pinning_reaches_every_tensor(folder):
    drawn = next(trainer_of(plan_for(folder, "feast"), threads=1).batches())
    (batch,) = map_tensors(drawn, lambda tensor: tensor.to("meta")).microbatches
    tensors = [
        batch.xyz,
        batch.levels[1].orders["nearest"],
        batch.camera_view.images[0],
        batch.camera_view.voxels.slots,
    ]
    assert all(tensor.is_meta for tensor in tensors)


@pytest.mark.parametrize("model", MODELS)
def test_mixed_precision_learns(folder, model):
    recipe = {"epochs": 10, "lr": 0.01, "batch_size": 3, "validate_every": 10, "checkpoint_activations": True}
    plan = plan_for(folder, model, ops={"precision": "bfloat16"}, train=recipe)
    assert train(plan, plan.run_folder, threads=1)["epochs"][-1]["oa"] > 0.85


@pytest.mark.parametrize("allocate", [torch.empty, np.empty, bytearray])
def test_running_out_of_main_memory_names_the_remedy(allocate):
    with pytest.raises(InputError, match=r"out of memory\. Lower it"), naming_memory("Lower it."):
        allocate(2**56)


def test_another_error_is_not_blamed_on_memory():
    with pytest.raises(RuntimeError, match="negative"), naming_memory("Lower it."):
        torch.empty(-1)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("model", MODELS)
def test_a_step_on_a_gpu_never_waits_for_it(folder, model):
    running = trainer_of(plan_for(folder, model, ops={"device": "cuda", "backend": "triton"}), threads=2)
    batches = running.batches()
    running.take_step(batches).read()
    torch.cuda.set_sync_debug_mode("error")
    try:
        outcome = running.take_step(batches)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert 0 < outcome.read()["loss"] < 100


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("model", MODELS)
def test_weights_trained_on_a_gpu_give_the_same_labels_on_a_cpu(folder, model):
    plan = plan_for(folder, model, ops={"device": "cuda"}, train={"epochs": 6, "lr": 0.01})
    train(plan, plan.run_folder, threads=2)
    labels = []
    for device in ("cuda", "cpu"):
        ops = plan.config.ops.model_copy(update={"device": device, "precision": "float32"})
        evaluate(
            replace(plan, config=plan.config.model_copy(update={"ops": ops})), plan.run_folder, threads=2
        )
        labels.append(zarr.open_group(plan.run_folder / "predictions.zarr", mode="r")["labels"][:])
    assert len(set(labels[0])) > 1 and (labels[0] == labels[1]).mean() >= 0.999
