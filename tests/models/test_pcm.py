import re
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.nn import functional

from feast.config.load import resolve_configs
from feast.data.dataset import collate
from feast.models.base import Blueprint
from feast.models.pcm.affine import GeometricAffine, LocalPooling
from feast.models.pcm.batch import point_sample
from feast.models.pcm.encoder import MambaLayer
from feast.models.pcm.heads import PointClassifier, Upsample
from feast.models.pcm.network import PointCloudMamba
from feast.models.pcm.prompts import prompt_layout
from feast.models.pcm.settings import PcmSettings
from feast.nn import swap_layers
from feast.nn.ordering import ScanOrder
from feast.nn.recomputation import checkpoint_activations
from preprocess.geometry.pyramid import build_pyramid
from tests.ops.comparison import using

TASKS = ["classification", "parts", "scenes"]
SMALL = PcmSettings(name="pcm-tiny", size="small")
WITH_DELA = PcmSettings(size="small", dela=True)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def cloud(size):
    """Rows of xyz and one more feature."""
    return np.random.default_rng(size).normal(size=(size, 4)).astype(np.float32)


def batch_of(clouds, settings, task):
    samples = []
    for points in clouds:
        xyz, classes = points[:, :3], (np.arange(len(points)) + len(points)) % 5
        pyramid = build_pyramid(xyz, settings.pyramid_shape(task))
        samples.append(point_sample("cloud", xyz, points, classes, len(points) % 3, pyramid, settings, task))
    return collate(samples)


def network(settings, task):
    """With weights moved off their start, where some branches are silent."""
    model = swap_layers(PointCloudMamba(settings, task=task, in_features=4, classes=5, categories=3))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model


def settled(settings, task):
    """In evaluation, with the norms' statistics taken from data so that no signal fades."""
    model = network(settings, task)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.momentum = 1.0
    model(batch_of([cloud(size) for size in range(100, 108)], settings, task))
    return model.eval()


def gradients(model, batch):
    prediction = model(batch)
    loss = functional.cross_entropy(prediction.logits, batch.classes)
    (loss + sum(prediction.extras.values())).backward()
    return {name: parameter.grad for name, parameter in model.named_parameters()}


@pytest.mark.parametrize(
    ("preset", "released"),
    [
        ("scanobjectnn-pcm-tiny", 6_944_423),
        ("scanobjectnn-pcm", 34_223_783),
        ("modelnet40-pcm-tiny", 6_950_656),
        ("modelnet40-pcm", 34_229_824),
        ("shapenetpart-pcm-tiny", 8_773_834),
        ("shapenetpart-pcm", 40_626_634),
        ("s3dis-pcm", 23_454_597),
    ],
)
def test_a_presets_parameters_number_as_in_the_release(preset, released, tmp_path):
    (config,) = resolve_configs({"preset": preset, "dataset": {"root": str(tmp_path)}})
    model = Blueprint.of(config).network()
    assert sum(parameter.numel() for parameter in model.parameters()) == released


@pytest.mark.parametrize("backend", ["reference", "numba"])
def test_affine_module_matches_its_formula(backend):
    batch = batch_of([cloud(60) + 100, cloud(25) * 3], SMALL, "parts")
    level, affine, rows = batch.levels[0], GeometricAffine(6, 10), torch.randn(85, 6, requires_grad=True)
    affine.alpha.data.normal_()
    affine.beta.data.normal_()
    joined = torch.cat([rows, batch.xyz], dim=1)
    differences = (joined[level.groups] - joined[level.sampled, None]).split(level.sizes)
    scaled = torch.cat([part / (part.square().mean().sqrt() + 1e-5) for part in differences])
    own = rows[level.sampled, None].expand(-1, 12, -1)
    expected = affine.linear(torch.cat([affine.alpha * scaled + affine.beta, own], dim=2)).flatten(0, 1)
    with using(backend):
        actual = affine(rows, batch.xyz, batch.sizes, level)
    torch.testing.assert_close(actual, expected)
    inputs, d_out = [rows, *affine.parameters()], torch.randn_like(actual)
    found, wanted = (torch.autograd.grad(out, inputs, d_out) for out in (actual, expected))
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("sizes", "neighbours", "width"), [((2100, 131), 7, 16), ((60, 25), 100, 48)])
def test_pooling_in_one_kernel_matches_its_layers_in_double_precision(sizes, neighbours, width):
    batch = batch_of(map(cloud, sizes), SMALL.model_copy(update={"neighbours": neighbours}), "parts")
    pool, level, rows = LocalPooling(6, width), batch.levels[0], torch.randn(sum(sizes), 6)
    for parameter in pool.parameters():
        parameter.data += torch.randn_like(parameter) * (1 if parameter.ndim == 1 else 0.1)
    d_out, results = torch.randn(len(level.xyz), width), []
    for dtype in torch.float32, torch.float64:
        copy, inputs = deepcopy(pool).to(dtype), rows.to(dtype, copy=True).requires_grad_()
        with using("numba" if dtype == torch.float32 else "reference"):
            out = copy(inputs, batch.xyz.to(dtype), batch.sizes, level)
            found = torch.autograd.grad(out, [inputs, *copy.parameters()], d_out.to(dtype))
            with torch.no_grad():
                labelling = copy.eval()(inputs, batch.xyz.to(dtype), batch.sizes, level)
        results.append([out, labelling, *found, *copy.buffers()])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3, check_dtype=False)


@pytest.mark.parametrize("prompt_count", [0, 6])
def test_a_layer_scans_each_sorted_cloud_between_its_prompts(prompt_count):
    level = batch_of([cloud(40), cloud(22)], SMALL, "parts").levels[0]
    layer, rows, prompts = MambaLayer(16, 8, "xyz", 0, 1), torch.randn(31, 16), torch.randn(prompt_count, 16)
    actual = layer(rows, prompts, prompt_layout(level.sizes, prompt_count, rows.device), level)
    for order in level.orders["xyz"].split(level.sizes):
        sequence = torch.cat([prompts, rows[order], prompts])
        in_turn = ScanOrder(torch.arange(len(sequence)), torch.tensor([0, len(sequence)]), 1)
        with using("reference"):
            expected = layer.mixer(layer.norm(sequence), in_turn)
        torch.testing.assert_close(actual[order], expected[prompt_count:][: len(order)])


def test_the_segmentation_head_matches_its_formulas():
    level = batch_of([cloud(40), cloud(22)], SMALL, "parts").levels[0]
    upsample, coarse, skip = Upsample(7, 5, 8), torch.randn(31, 7), torch.randn(62, 5)
    joined = torch.cat([(coarse[level.interpolation] * level.weights[..., None]).sum(dim=1), skip], dim=1)
    rows = upsample.residual(upsample.norm(upsample.linear(joined)).relu()).relu()
    torch.testing.assert_close(upsample(coarse, skip, level), rows)
    classifier, context = PointClassifier(8, 3, 5, 0.5).eval(), torch.randn(1, 3)
    x = torch.cat([rows, context.expand(62, -1)], dim=1)
    tripled = torch.cat([x, x.amax(dim=0).expand_as(x), x.mean(dim=0).expand_as(x)], dim=1)
    torch.testing.assert_close(
        classifier(rows, context, [62]), classifier.classify(classifier.linear(tripled))
    )


@pytest.mark.parametrize("task", TASKS)
def test_permuting_the_input_only_permutes_the_output(task):
    # A lattice finer than the cells ties distances and keys alike.
    points = cloud(512)
    points[:, :3] = np.indices((8, 8, 8)).reshape(3, -1).T / 64
    settings = WITH_DELA.model_copy(update={"grid": 0.05})
    model, order = settled(settings, task), np.random.default_rng(0).permutation(512)
    stored, shuffled = (model(batch_of([rows], settings, task)).logits for rows in (points, points[order]))
    expected = stored if task == "classification" else stored[order]
    torch.testing.assert_close(shuffled, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("task", TASKS)
def test_a_cloud_is_labelled_alone_as_in_a_batch(task):
    model, clouds = settled(WITH_DELA, task), [cloud(size) for size in (130, 1, 13, 70)]
    alone = torch.cat([model(batch_of([points], WITH_DELA, task)).logits for points in clouds])
    together = model(batch_of(clouds, WITH_DELA, task))
    assert not together.extras
    torch.testing.assert_close(together.logits, alone, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "switch",
    [
        {},
        {"name": "pcm"},
        {"size": "medium"},
        {"prompts": False},
        {"coordinate_embedding": False},
        {"dela": True},
        {"serialization": "z"},
    ],
    ids=str,
)
def test_every_parameter_gets_a_gradient(task, switch):
    settings = SMALL.model_copy(update=switch)
    found = gradients(network(settings, task), batch_of(map(cloud, (200, 150, 130)), settings, task))
    cancelled_by_a_norm = re.compile(r"affine\.beta|decoder.*(linear|branch\.[03])\.bias")
    for name, gradient in found.items():
        assert gradient is not None and gradient.isfinite().all(), name
        assert gradient.any() or cancelled_by_a_norm.search(name), name


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("points", [cloud(1), cloud(2), cloud(13), np.ones((40, 4), np.float32)], ids=len)
def test_one_tiny_cloud_trains(task, points):
    found = gradients(network(WITH_DELA, task), batch_of([points], WITH_DELA, task))
    assert all(gradient.isfinite().all() for gradient in found.values())


@pytest.mark.parametrize("task", ["classification", "parts"])
def test_checkpointing_changes_nothing(task):
    model, batch = network(WITH_DELA, task), batch_of(map(cloud, (90, 70, 50)), WITH_DELA, task)
    results = []
    for checkpointed in False, True:
        torch.manual_seed(1)
        copy = deepcopy(model)
        if checkpointed:
            checkpoint_activations(copy)
        results.append((gradients(copy, batch), dict(copy.named_buffers())))
    torch.testing.assert_close(*results)


def test_the_back_ends_agree():
    model, batch = settled(WITH_DELA, "parts"), batch_of([cloud(90), cloud(70)], WITH_DELA, "parts")
    with using("reference"):
        expected = model(batch).logits
    torch.testing.assert_close(model(batch).logits, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("task", ["classification", "parts"])
@pytest.mark.parametrize("backend", ["reference", "numba"])
def test_trains_under_autocast(task, backend):
    with torch.autocast("cpu", torch.bfloat16), using(backend):
        batch = batch_of(map(cloud, (40, 30, 20)), WITH_DELA, task)
        logits = network(WITH_DELA, task)(batch).logits
    logits.sum().backward()
    assert logits.isfinite().all()
