import torch
from torch.nn import functional

from tests.baselines.clouds import dense_conv, from_grid, network, random_batch, to_grid, with_random_norms


def dense_blocks(blocks, rows, level, number):
    for block in blocks:
        inner = block.first.norm(dense_conv(rows, block.first.weight, level, number)).relu()
        inner = block.second.norm(dense_conv(inner, block.second.weight, level, number))
        rows = (inner + block.shortcut(rows)).relu()
    return rows


@torch.no_grad()
def test_the_network_equals_one_of_dense_convolutions():
    model, batch = with_random_norms(network("spunet")), random_batch(700, 1, 90)
    levels, skips = batch.levels, []
    rows = model.stem.norm(dense_conv(model.inputs(batch), model.stem.conv.weight, levels[0])).relu()
    for fine, stage in enumerate(model.encoder):
        skips.append(rows)
        kernel = stage.down.linear.weight.unflatten(1, (2, 2, 2, -1)).movedim(4, 1)
        grid = functional.conv3d(to_grid(rows, levels[fine], fine), kernel, stride=2)
        rows = stage.down.norm(from_grid(grid, levels[fine + 1], fine + 1)).relu()
        rows = dense_blocks(stage.blocks, rows, levels[fine + 1], fine + 1)
    for fine, stage in reversed(list(enumerate(model.decoder))):
        kernel = stage.up.linear.weight.unflatten(0, (2, 2, 2, -1)).permute(4, 3, 0, 1, 2)
        grid = functional.conv_transpose3d(to_grid(rows, levels[fine + 1], fine + 1), kernel, stride=2)
        rows = stage.up.norm(from_grid(grid, levels[fine], fine)).relu()
        rows = dense_blocks(stage.blocks, torch.cat([rows, skips[fine]], dim=1), levels[fine], fine)
    torch.testing.assert_close(model(batch), model.head(rows)[batch.point_to_voxel], atol=1e-4, rtol=1e-4)
