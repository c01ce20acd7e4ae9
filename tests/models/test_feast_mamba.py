from dataclasses import replace

import numpy as np
import pytest
import torch

from feast.data.batch import pack_cameras
from feast.data.dataset import collate
from feast.nn import ordering
from feast.nn.recomputation import checkpoint_activations
from feast.training.losses import objective
from tests.ops.comparison import using
from tests.tiny import built, new_model, plan_of, sample, settings, street, write_frame

SWITCHES = [
    {"scanned_levels": 1, "columns": 0.5},
    {},
    {"camera": False, "range_image": False},
    {"camera": False},
    {"range_image": False},
    {"enhancement": False},
    *({"orders": [name]} for name in ("random", "feature", "z", "hilbert", "serpentine")),
    {"orders": ["nearest", "feature"]},
    {"orders": ["nearest", "next_nearest"]},
]


def settled_model(plan):
    """Random weights, with the norms' statistics taken from data, so that labels vary."""
    model = new_model(plan)
    with torch.no_grad():
        for _ in range(20):
            model(sample(plan, "00/000000"))
    return model.eval().requires_grad_(False)


def gradients(plan, batch, backend="numba", checkpointed=False):
    model = new_model(plan)
    if checkpointed:
        checkpoint_activations(model)
    for name, parameter in model.named_parameters():
        if "backbone" in name and not parameter.any():
            torch.nn.init.ones_(parameter)  # timm starts residual branches switched off
    with using(backend):
        objective(model(batch), batch.classes, plan.config)["loss"].backward()
    return {name: parameter.grad for name, parameter in model.named_parameters()}, model


@pytest.mark.parametrize(("preset", "published"), [("feast", 36.2e6), ("feast-points", 11.3e6)])
def test_base_has_the_papers_size(folder, preset, published):
    written = settings(folder, preset=f"semantickitti-{preset}", voxelize={"levels": 5}, neighbors={"k": 16})
    model = new_model(plan_of(written | {"model": {"pretrained": False}}))
    assert sum(parameter.numel() for parameter in model.parameters()) == pytest.approx(published, rel=0.05)


@pytest.mark.parametrize("switches", SWITCHES, ids=str)
def test_every_parameter_gets_a_gradient(folder, switches):
    plan = built(folder, model=switches)
    found, _ = gradients(plan, sample(plan, "00/000000", np.random.default_rng(0)))
    assert [name for name, value in found.items() if value is None or not value.any()] == []
    assert all(value.isfinite().all() for value in found.values())


def test_back_ends_agree(folder):
    plan = built(folder, model={"orders": ["nearest", "next_nearest"]})
    fast, plain = (gradients(plan, sample(plan, "00/000000"), name)[0] for name in ("numba", "reference"))
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-3)


def test_activation_checkpointing_changes_neither_gradients_nor_statistics(folder):
    plan = built(folder)
    batch = sample(plan, "00/000000")
    (plain, first), (saving, second) = (gradients(plan, batch, checkpointed=on) for on in (False, True))
    torch.testing.assert_close(saving, plain, atol=0, rtol=0)
    torch.testing.assert_close(second.state_dict(), first.state_dict(), atol=0, rtol=0)


def test_a_cloud_gets_the_same_answer_alone_and_in_a_batch(folder, monkeypatch):
    write_frame(folder / "raw", "01/000000", *street(7), image=np.full((37, 70, 3), 90, np.uint8))
    plan = built(folder)
    model, samples = (
        settled_model(plan),
        [sample(plan, name) for name in ("08/000000", "01/000000", "08/000001")],
    )
    alone, together = (
        torch.cat([model(one).logits for one in samples]),
        model(collate(samples)).logits,
    )
    assert len(alone.argmax(1).unique()) > 2
    assert (alone.argmax(1) == together.argmax(1)).float().mean() >= 0.999
    monkeypatch.setattr(ordering, "feature_order", lambda rows: torch.arange(len(rows)).flip(0))
    alone = torch.cat([model(one).logits for one in samples])
    torch.testing.assert_close(model(collate(samples)).logits, alone, atol=1e-4, rtol=0)


def test_the_order_of_cameras_does_not_matter(folder):
    plan = built(folder, model={"orders": ["nearest"]}, augment={"lasermix": 0, "polarmix": 0})
    model, batch = settled_model(plan), sample(plan, "08/000000")
    first, second = batch.camera_view, sample(plan, "08/000000", np.random.default_rng(1)).camera_view
    one, other = (
        model(replace(batch, camera_view=pack_cameras(views))).logits
        for views in ([first, second], [second, first])
    )
    torch.testing.assert_close(one, other, atol=1e-4, rtol=0)
    assert not torch.allclose(one, model(batch).logits, atol=1e-3)


@pytest.mark.parametrize(("position", "reads_height"), [(["z"], True), (["x", "y"], False)])
def test_a_point_reads_only_the_chosen_coordinates(folder, position, reads_height):
    plan = built(folder, model={"position": position, "pooling": "max"})
    model, batch = settled_model(plan), sample(plan, "08/000000")
    plain, raised, mirrored = (
        model(replace(batch, xyz=xyz)).logits
        for xyz in (batch.xyz, batch.xyz + torch.tensor([0, 0, 1]), batch.xyz * torch.tensor([-1, -1, 1]))
    )
    assert torch.equal(plain, mirrored) == reads_height != torch.equal(plain, raised)


def test_a_camera_that_sees_no_point_equals_no_camera(folder):
    points, ids = street(3)
    write_frame(folder / "raw", "08/000000", points[points[:, 0] < 0], ids[points[:, 0] < 0])
    plan = built(folder)
    model, batch = settled_model(plan), sample(plan, "08/000000")
    assert torch.equal(model(batch).logits, model(replace(batch, camera_view=None)).logits)


@pytest.mark.parametrize("count", [1, 2])
def test_a_cloud_of_a_point_or_two_trains(folder, count):
    write_frame(
        folder / "raw", "08/000000", np.float32([[5, 0, 0, 1], [6, 1, 0, 0]][:count]), np.uint32([40] * count)
    )
    plan = built(folder)
    found, _ = gradients(plan, sample(plan, "08/000000"))
    assert all(value.isfinite().all() for value in found.values() if value is not None)


def test_the_orthogonal_penalty_trains_only_the_projections(folder):
    plan = built(folder)
    model = new_model(plan)
    cosines = model(sample(plan, "00/000000")).extras
    (cosines["cosine_range"].abs().mean() + cosines["cosine_points"].abs().mean()).backward()
    trained = {name for name, parameter in model.named_parameters() if parameter.grad is not None}
    assert trained == {name for name, _ in model.named_parameters() if name.startswith("fusion.")}


def test_drop_path_rises_with_depth_on_the_way_down_and_up(folder):
    unet = new_model(plan_of(settings(folder, model={"camera": False, "drop_path": 0.3}))).unet
    chances = [block.drop_path.p for block in (*unet.down_blocks, *unet.up_blocks)]
    assert chances == pytest.approx([0, 0.15, 0.3, 0, 0.3])
