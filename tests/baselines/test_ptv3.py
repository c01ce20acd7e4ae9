from dataclasses import replace
from itertools import product

import pytest
import torch

from feast.models.ptv3.attention import HEAD_WIDTH, PatchAttention, cut_patches
from preprocess.errors import InputError
from tests.baselines.clouds import cloud, dense_conv, network, random_batch, with_random_norms


def plain_attention(attention, rows, order, sizes, length):
    """Over all voxels at once, with a mask that says which each may see."""
    seen = torch.zeros(len(rows), len(rows), dtype=torch.bool)
    for curve in order.split(list(sizes)):
        for place, voxel in enumerate(curve):
            start = max(min(place - place % length, len(curve) - length), 0)
            seen[voxel, curve[start : start + length]] = True
    query, key, value = attention.qkv(rows).unflatten(1, (3, -1, HEAD_WIDTH)).unbind(1)
    scores = torch.einsum("qhc,khc->hqk", query, key) / HEAD_WIDTH**0.5
    shares = scores.masked_fill(~seen, -torch.inf).softmax(dim=2)
    return attention.out(torch.einsum("hqk,khc->qhc", shares, value).flatten(1))


@pytest.mark.parametrize("sizes", [(1,), (8,), (9,), (16, 21, 3, 3, 1, 8, 15)])
def test_attention_and_its_gradient_equal_masked_attention(sizes):
    torch.manual_seed(0)
    order = torch.cat([rows[torch.randperm(len(rows))] for rows in torch.arange(sum(sizes)).split(sizes)])
    attention, rows = PatchAttention(32), torch.randn(len(order), 32, requires_grad=True)
    ours = attention(rows, cut_patches(order, sizes, 8))
    expected = plain_attention(attention, rows, order, sizes, 8)
    torch.testing.assert_close(ours, expected)
    upstream = torch.randn_like(ours)
    torch.testing.assert_close(*(torch.autograd.grad(out, rows, upstream) for out in (ours, expected)))


def test_the_curves_through_a_full_cube():
    level = cloud(list(product(range(-3, 1), repeat=3))).levels[0]
    paths = {name: level.cells[order] + 3 for name, order in level.orders.items()}
    assert paths["z"].tolist() == sorted(
        paths["z"].tolist(), key=lambda cell: ([axis // 2 for axis in cell], cell)
    )
    assert (paths["hilbert"].diff(dim=0).abs().sum(dim=1) == 1).all()
    for name in "z", "hilbert":
        assert torch.equal(paths[f"{name}_transposed"], paths[name][:, [1, 0, 2]])


@torch.no_grad()
def test_the_network_equals_one_of_dense_convolutions_and_masked_attention():
    model, batch = with_random_norms(network("ptv3", levels=4, patch=32)), random_batch(250, 1, 40, levels=4)
    levels, skips = batch.levels, []

    def blocks(stage, rows, convolved, number):
        level = levels[number]
        for block, curve in zip(stage.blocks, ["z", "z_transposed"], strict=False):
            position = dense_conv(convolved, block.position.weight, level, number) + block.position.bias
            rows = rows + block.position.norm(block.position.linear(position))
            normed = block.attention_norm(rows)
            rows = rows + plain_attention(block.attention, normed, level.orders[curve], level.sizes, 32)
            rows = convolved = rows + block.mlp(rows)
        return rows

    rows = model.stem.activate(dense_conv(model.inputs(batch), model.stem.conv.weight, levels[0]))
    for number, stage in enumerate(model.encoder):
        if number:
            skips.append(rows)
            children, parents = stage.pooling.linear(rows), levels[number].from_finer
            greatest = [children[parents == parent].amax(dim=0) for parent in parents.unique()]
            rows = stage.pooling.activate(torch.stack(greatest))
        rows = blocks(stage, rows, rows, number)
    for number, stage in reversed(list(enumerate(model.decoder))):
        skip = stage.skip(skips[number])
        rows = blocks(stage, skip + stage.coarse(rows)[levels[number + 1].from_finer], skip, number)
    torch.testing.assert_close(model(batch), model.head(rows)[batch.point_to_voxel], atol=1e-3, rtol=1e-4)


def test_only_training_shuffles_the_curves():
    model, batch = network("ptv3", patch=16, drop_path=0), random_batch(200)
    assert not torch.equal(model(batch), model(batch))
    assert torch.equal(model.eval()(batch), model(batch))


def test_a_batch_without_curves_is_refused():
    batch = random_batch(10)
    with pytest.raises(InputError, match="lacks PTv3's orders"):
        network("ptv3")(replace(batch, levels=[replace(level, orders={}) for level in batch.levels]))
