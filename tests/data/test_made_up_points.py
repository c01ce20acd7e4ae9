"""Kerbs and pasted objects."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from feast.config.load import resolve_configs
from feast.data.dataset import FrameDataset
from feast.data.kerbs import raise_kerb
from feast.data.loader import BatchRequest, TrainingBatches
from feast.data.pasting import cut_objects, paste_objects, scans_to_cut
from feast.data.scene import NO_FRAME
from feast.data.transforms import apply_transforms, transforms_of
from preprocess.stages.ingest import INGEST
from tests.data.test_scenes import scene_of
from tests.tiny import built, plan_of, settings

CAR, ROAD, SIDEWALK, BUILDING, TERRAIN = 0, 8, 10, 12, 16


@pytest.fixture(scope="module")
def config():
    written = {"preset": "semantickitti-feast-quick", "dataset": {"root": "."}, "augment": {"paste": 1}}
    return resolve_configs(written)[0]


def test_a_kerb_worked_out_on_paper(config):
    """The sensor is 2 m up. A 20 cm kerb at y = 4 shortens rays by a tenth, or stops them on its face."""
    before = [[1, 3, -2], [0, 4.2, -2], [10, 10, -2], [0, 20, -2], [0, 30, 1], [0, -9, -2]]
    after = [[1, 3, -2], [0, 4, -2 * 4 / 4.2], [9, 9, -1.8], [0, 18, -1.8], [0, 30, 1.2], [0, -9, -2]]
    classes = np.int16([ROAD, ROAD, ROAD, TERRAIN, BUILDING, ROAD])
    scene = scene_of(before, classes=classes, features=[[0.2]] * 6, names=("intensity",))
    raised = raise_kerb(scene, config.augment, np.pi / 2, distance=4, height=0.2, gain=1.5)
    np.testing.assert_allclose(raised.xyz, after, atol=1e-5)
    assert raised.classes.tolist() == [ROAD, SIDEWALK, SIDEWALK, TERRAIN, BUILDING, ROAD]
    assert raised.source.tolist() == [0, NO_FRAME, NO_FRAME, 0, 0, 0] and not raised.intact
    np.testing.assert_allclose(raised.features[:, 0], [0.2, 0.3, 0.3, 0.2, 0.2, 0.2], atol=1e-6)
    assert scene.xyz.tolist() == np.float32(before).tolist() and (scene.features == np.float32(0.2)).all()


def test_a_kerb_leaves_features_other_than_brightness_alone(config):
    scene = scene_of([[0, 9, -2]], classes=np.int16([ROAD]), features=[[0.25]], names=("red",))
    raised = raise_kerb(scene, config.augment, np.pi / 2, distance=4, height=0.2, gain=1.5)
    assert raised.classes.tolist() == [SIDEWALK] and raised.features.tolist() == [[0.25]]


def ground_ring(radius, height):
    angles = np.linspace(0, 2 * np.pi, 700)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), np.full(700, height)])


def scan_with_a_board():
    """A board of 2 m by 1 m stands on the road, 10 m ahead."""
    y, z = np.mgrid[-1:1:70j, -2:-1:70j].reshape(2, -1)
    board = np.column_stack([np.full(len(y), 10), y, z])
    return scene_of([*board, *ground_ring(10, -2)], classes=np.int16([CAR] * len(y) + [ROAD] * 700))


@given(st.integers(0, 2**32), st.sampled_from([10, 20, 30]))
def test_an_object_stands_on_the_ground_and_thins_with_the_square_of_its_distance(config, seed, distance):
    bank = cut_objects([scan_with_a_board()], config.augment)
    scene = scene_of(ground_ring(distance, 0.5), "b", classes=np.int16([TERRAIN] * 700))
    pasted = paste_objects(scene, bank, config, np.random.default_rng(seed))
    board = pasted.xyz[pasted.classes == CAR]
    assert pasted.frames == ("b",) and ((pasted.source == NO_FRAME) == (pasted.classes == CAR)).all()
    assert 0.5 - 1e-5 <= board[:, 2].min() < 0.7 and 1.15 < board[:, 2].max() < 1.66
    assert np.abs(np.hypot(board[:, 0], board[:, 1]) - distance).max() < 2.4
    assert len(board) == pytest.approx(70**2 * (10 / distance) ** 2, rel=0.3)


def test_without_ground_nothing_is_cut_or_pasted(config):
    afloat = scene_of(ground_ring(5, 0), classes=np.int16([CAR] * 700))
    assert cut_objects([afloat], config.augment) == []
    bank = cut_objects([scan_with_a_board()], config.augment)
    assert paste_objects(afloat, bank, config, np.random.default_rng(0)) is afloat


@pytest.mark.parametrize("count", [1, 128, 129, 19_130])
def test_the_scans_to_cut_are_few_and_span_the_split(count):
    chosen = scans_to_cut(range(count))
    assert min(count, 64) <= len(chosen) <= 128 and chosen[-1] >= 0.98 * (count - 1)


def test_made_up_points_have_no_pixel_and_no_range_cell_and_any_loader_draws_the_same(folder):
    augment = {"lasermix": 0, "polarmix": 0, "ground_classes": [ROAD], "paste": 6, "image_crop": None}
    augment |= {"paste_kinds": [[BUILDING]], "kerb": 1, "kerb_classes": [[ROAD, SIDEWALK]]}
    plan = built(folder, augment=augment, voxelize={"size": 0.001})
    used, fresh = (TrainingBatches(FrameDataset(plan)) for _ in range(2))
    used(BatchRequest(["01/000000"], 0))
    (batch,), (again,) = (make(BatchRequest(["00/000000"], 1)).microbatches for make in (used, fresh))
    assert torch.equal(batch.xyz, again.xyz)
    pasted = torch.arange(len(batch.xyz)) >= plan.store.frame("00/000000").entry(INGEST).facts["points"]
    paved = batch.classes == SIDEWALK
    assert pasted.any() and paved.any() and (batch.classes[pasted] == BUILDING).all()
    assert torch.equal(batch.range_view.point_to_cell < 0, pasted | paved)
    seen = torch.isin(batch.levels[0].from_finer, batch.camera_view.voxels.items)
    assert seen.any() and not (seen & (pasted | paved)).any()


def test_the_resolution_that_thins_objects_names_the_run(folder):
    written = settings(folder, preset="semantickitti-feast-quick") | {"model": {}}
    keys = {plan_of(written | {"range_images": {"height": height}}).run_key for height in (32, 64)}
    assert len(keys) == 2


@pytest.mark.parametrize(("farthest", "shares"), [(20, [1 / 16, 1 / 4, 1]), (6, [1 / 4, 1, 1])])
def test_a_scan_is_thinned_by_the_square_of_the_distance(config, farthest, shares):
    distances = np.repeat([3, 6, farthest], 4000)
    scene = scene_of(np.outer(distances, [0.6, 0.8, -1]))
    kept = apply_transforms(scene, transforms_of(config.augment), np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(kept.rows // 4000) / 4000, shares, atol=0.02)
