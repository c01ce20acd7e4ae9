"""The lean network with its layers listed."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from feast.config.load import resolve_configs
from feast.nn import MambaBlock
from preprocess.errors import InputError
from tests.baselines.clouds import dense_conv, network, random_batch, with_random_norms

QUICK = {"preset": "semantickitti-feast-quick", "dataset": {"root": "."}}


def scanned_orders(blocks):
    return [[layer.orders[0] for layer in block.layers if isinstance(layer, MambaBlock)] for block in blocks]


def test_scans_take_the_orders_in_turn():
    down = [["scan"], ["conv", "scan", "scan"], ["scan"]]
    unet = network("lean", orders=["ray", "ring"], down=down).unet
    assert scanned_orders(unet.down_blocks) == [["ray"], ["ring", "ray"], ["ray"]]
    assert scanned_orders(unet.up_blocks) == [["ring"], ["ray", "ring"]]


def test_a_listed_convolution_is_a_residual_one():
    level = random_batch(300).levels[0]
    block = with_random_norms(network("lean", down=[["conv"], [], []])).unet.down_blocks[0]
    rows, (conv,) = torch.randn(len(level), 16), block.layers
    expected = functional.relu(rows + conv.norm(dense_conv(rows, conv.weight, level)))
    torch.testing.assert_close(block(rows, level), expected)


@pytest.mark.parametrize(
    ("reads", "moved"), [({}, []), ({"position": ["z"]}, [2]), ({"distance": True}, [0, 1])]
)
def test_only_the_named_places_reach_the_logits(reads, moved):
    model, batch = network("lean", scanned_levels=0, **reads).eval(), random_batch(50)
    if "position" not in reads:
        batch = replace(batch, features=batch.features.repeat(1, 2))  # with the height in the voxel
    shifted = [replace(batch, xyz=batch.xyz + shift) for shift in torch.eye(3)]
    assert [axis for axis, one in enumerate(shifted) if not torch.equal(model(one), model(batch))] == moved


def test_the_documented_sweep_over_orders_reaches_the_cache():
    configs = resolve_configs(QUICK | {"sweep": {"model.orders": [["z"], ["hilbert"]]}})
    assert [config.inputs.cached_orders for config in configs] == [("z",), ("hilbert",)]


def test_without_a_scan_no_order_is_cached():
    (config,) = resolve_configs(QUICK | {"model": {"down": [["conv"]] * 5, "up": None}})
    assert "serialize" not in config.needed_stages


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"down": [["conv"]]}, "model.down needs at least 5 lists"),
        ({"up": [["conv"]]}, "model.up needs at least 4 lists"),
        ({"down": None}, "model.up needs model.down"),
        ({"scanned_levels": 3}, "model.scanned_levels"),
    ],
)
def test_layers_that_do_not_fit_are_refused(model, message):
    with pytest.raises(InputError, match=message):
        resolve_configs(QUICK | {"model": model})
