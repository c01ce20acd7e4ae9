import pytest
import torch

from feast.data.batch import Level
from feast.models.feast.enhancement import SlotAttention
from feast.models.feast.image_encoders import CameraEncoder, RangeEncoder
from feast.nn.ordering import feature_order, scan_order
from feast.nn.recomputation import checkpoint_activations, recomputable


def test_slot_attention_equals_the_papers_equations():
    torch.manual_seed(0)
    attention, rows, source = SlotAttention(8, queries=3), torch.randn(2, 8), torch.randn(5, 8)
    slots = torch.tensor([[4, 0, 2], [1, -1, 3]])
    for row, own, result in zip(rows, slots, attention(rows, source, slots), strict=True):
        queries, present = attention.query(row).view(3, 8)[own >= 0], source[own[own >= 0]]
        weights = ((queries * attention.key(present)).sum(dim=1) / 8**0.5).softmax(dim=0)
        torch.testing.assert_close(result, attention.out(weights @ attention.value(present)))


def test_feature_order_ascends_in_cosine_to_the_mean():
    # The mean is (2, 1); the cosines are 0.89, 0.45, -0.89 and 1.
    assert feature_order(torch.tensor([[7.0, 0], [0, 3], [-1, 0], [2, 1]])).tolist() == [2, 1, 0, 3]


def test_a_scan_order_keeps_each_clouds_orders_together():
    level = Level((2, 3), None, None, None, None, {"a": torch.tensor([1, 0, 4, 2, 3]), "b": torch.arange(5)})
    order = scan_order(torch.zeros(5, 1), level, ["a", "b"])
    assert order.rows.tolist() == [1, 0, 0, 1, 4, 2, 3, 2, 3, 4] and order.offsets.tolist() == [0, 4, 10]


def test_the_range_encoder_has_no_seam():
    torch.manual_seed(0)
    encoder = RangeEncoder(3, (8, 8, 8), (1, 1, 1), 8).eval()
    points, cells = torch.randn(128, 3), torch.arange(128).view(1, 4, 32)
    turned = encoder(points, cells.roll(8, dims=2)).view(4, 32, 8)
    torch.testing.assert_close(turned, encoder(points, cells).view(4, 32, 8).roll(8, dims=1))


@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_lone_image_that_shrinks_to_one_cell_trains(checkpointed):
    encoder = CameraEncoder("resnet18", None, 8, 16)
    image = torch.randint(256, (1, 9, 32, 3), dtype=torch.uint8)
    if checkpointed:
        checkpoint_activations(recomputable(encoder))
    encoder([image]).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in encoder.parameters())
    assert all(module.training for module in encoder.modules())


def test_an_encoder_cut_to_one_map_keeps_its_early_layers_and_its_regions():
    whole, cut = (CameraEncoder("resnet18", None, 8, 16, maps).eval() for maps in (None, 1))
    deep = set(whole.backbone.state_dict()) - set(cut.backbone.state_dict())
    assert {name.split(".")[0] for name in deep} == {"layer3", "layer4"}
    image = torch.randint(256, (1, 37, 70, 3), dtype=torch.uint8)
    assert cut([image]).shape == whole([image]).shape == (5 * 9, 16)


def test_a_lone_tiny_image_leaves_a_frozen_backbone_frozen():
    encoder = CameraEncoder("test_resnet", None, 8, 16)
    encoder.backbone.eval()
    encoder([torch.zeros(1, 9, 32, 3, dtype=torch.uint8)])
    assert encoder.neck.training and not any(module.training for module in encoder.backbone.modules())
