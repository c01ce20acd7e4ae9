"""Batches of random voxels on both sides of the origin, and their dense grids."""

import numpy as np
import torch

from feast.data.batch import Batch, Level, index_tensor
from feast.models.base import Blueprint
from feast.models.ptv3.curves import with_curves
from preprocess.geometry.adjacency import adjacency_tables
from preprocess.geometry.voxels import voxelize

REACH = 8  # cells on each side of the origin


def cloud(xyz, levels=3):
    xyz = np.asarray(xyz, np.float32)
    voxels = voxelize(xyz, 1.0, levels)
    built = [
        Level(
            sizes=(len(table),),
            from_finer=index_tensor(level.from_finer),
            finer_offsets=torch.zeros(len(level.from_finer), 3),
            cells=torch.from_numpy(level.cells),
            adjacent=torch.from_numpy(table),
            orders={},
        )
        for level, table in zip(voxels.levels, adjacency_tables(voxels), strict=True)
    ]
    points = torch.from_numpy(xyz)
    features, classes = points.sum(dim=1, keepdim=True).sin(), (points[:, 2] > 0).long()
    return Batch(["cloud"], (len(xyz),), points, features, classes, [*map(with_curves, built)], None, None)


def random_cloud(count, levels=3):
    return cloud(np.random.default_rng(count).uniform(-REACH, REACH, (count, 3)), levels)


def random_batch(*counts, levels=3):
    return Batch.pack([random_cloud(count, levels) for count in counts])


def network(name, size="small", levels=3, features=("intensity",), classes=3, **settings):
    torch.manual_seed(0)
    return Blueprint(
        model={"name": name, "size": size, **settings},
        task="scenes",
        image_architecture=None,
        levels=levels,
        neighbours=1,
        features=features,
        classes=tuple(map(str, range(classes))),
        categories=0,
    ).network()


@torch.no_grad()
def with_random_norms(model):
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm1d | torch.nn.LayerNorm):
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.normal_(std=0.2)
        if isinstance(norm, torch.nn.BatchNorm1d):
            norm.running_mean.normal_(std=0.1)
            norm.running_var.uniform_(0.1, 0.3)
    return model.eval()


def _places(level, number):
    clouds = torch.arange(len(level.sizes)).repeat_interleave(torch.tensor(level.sizes))
    return clouds, *(level.cells.long() + (REACH >> number)).unbind(1)


def to_grid(rows, level, number=0):
    """[clouds, C, X, Y, Z] of the level with that number, with zeros where there is no voxel."""
    grid = rows.new_zeros(len(level.sizes), *[2 * REACH >> number] * 3, rows.shape[1])
    return grid.index_put(_places(level, number), rows).movedim(4, 1)


def from_grid(grid, level, number=0):
    return grid.movedim(1, 4)[_places(level, number)]


def dense_conv(rows, weight, level, number=0):
    """What a submanifold convolution with taps [k ** 3, Cin, Cout] must give."""
    edge = round(len(weight) ** (1 / 3))
    kernel = weight.permute(2, 1, 0).unflatten(2, (edge,) * 3)
    grid = torch.nn.functional.conv3d(to_grid(rows, level, number), kernel, padding="same")
    return from_grid(grid, level, number)
