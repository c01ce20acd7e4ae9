"""Crops by voxels, and samples and tiles that fit in memory."""

import numpy as np
import pytest
import torch

from feast.data.voxel_crops import crop_voxels, thin_voxels
from tests.data.test_scenes import UNMIXED, scene_of
from tests.tiny import built, new_model, sample, write_frame

POINTS_ONLY = {"camera": False, "range_image": False}
FRAME = "00/000000"


def lattice(cells, per_cell, spacing=1):
    """Points in the cells of 0.5 m of a square, `spacing` cells apart."""
    corners = np.indices((cells, cells, 1)).reshape(3, -1).T.repeat(per_cell, axis=0) * spacing
    return np.float32(0.5 * (corners + np.random.default_rng(0).uniform(0.1, 0.9, corners.shape)))


def cells_of(xyz):
    return np.unique(np.floor(np.asarray(xyz) / 0.5), axis=0, return_counts=True)


def with_frames(folder, xyz, **overrides):
    for frame_id, lift in ((FRAME, 0), ("01/000000", 50)):
        points = np.column_stack([xyz + np.float32([0, 0, lift]), np.zeros(len(xyz), np.float32)])
        write_frame(folder / "raw", frame_id, points, np.full(len(xyz), 40, np.uint32))
    return built(folder, model=POINTS_ONLY, **overrides)


@pytest.mark.parametrize(("share", "most", "expected"), [(0.6, 1000, 240), (0.6, 50, 50), (1, 1000, 400)])
def test_a_crop_counts_voxels_and_keeps_them_whole(share, most, expected):
    cropped = crop_voxels(scene_of(lattice(20, 7)), 0.5, share, most, np.random.default_rng(0))
    cells, counts = cells_of(cropped.xyz)
    assert counts.tolist() == [7] * expected
    assert np.ptp(cells, axis=0).max() < 2 * np.sqrt(expected)


def test_thinning_keeps_every_voxel_while_each_can_have_two_points():
    scene = scene_of(np.vstack([lattice(20, 1), lattice(1, 5000)]))
    thinned = thin_voxels(scene, 0.5, 800, np.random.default_rng(0))
    assert (len(thinned), len(cells_of(thinned.xyz)[0])) == (800, 400)
    cropped = thin_voxels(scene_of(lattice(20, 7)), 0.5, 200, np.random.default_rng(0))
    assert len(cropped) == 200 and len(cells_of(cropped.xyz)[0]) == pytest.approx(100, rel=0.2)


@pytest.mark.parametrize(
    ("max_points", "enabled", "voxels"), [(9999, True, 200), (500, True, 200), (500, False, 100)]
)
def test_each_frame_of_a_mix_has_its_voxels_after_it_is_moved(folder, max_points, enabled, voxels):
    plan = with_frames(
        folder,
        lattice(20, 30),
        augment=UNMIXED | {"enabled": enabled, "mix3d": 1, "rotate": 1, "jitter": 0.05},
        train={"max_voxels": 100, "max_points": max_points},
    )
    batch = sample(plan, FRAME, np.random.default_rng(0))
    assert batch.levels[0].sizes == (voxels,) == (len(cells_of(batch.xyz)[0]),)
    assert 500 <= len(batch.xyz) <= max_points


@pytest.mark.parametrize(("per_cell", "spacing"), [(1, 8), (1, 1), (40, 1)])
def test_a_samples_activations_fit_the_memory_however_dense_the_cloud(folder, per_cell, spacing):
    xyz = lattice(int(np.sqrt(20_000 / per_cell)), per_cell, spacing)
    plan = with_frames(folder, xyz, augment=UNMIXED, train={"max_gigabytes": 0.02})
    batch, saved = sample(plan, FRAME, np.random.default_rng(0)), {}
    model = new_model(plan)

    def count(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        model(batch)
    assert 0.4 < sum(saved.values()) / 0.02e9 < 1.25

    sampler, frame = plan.config.model.sampler(plan.config), plan.store.frame(FRAME)
    tiles = [sampler.tile(frame, number) for number in range(sampler.tile_count(frame))]
    assert max(len(tile.batch.xyz) for tile in tiles) < 4.1 * len(batch.xyz)
    assert sorted(np.concatenate([tile.points for tile in tiles])) == list(range(len(xyz)))
