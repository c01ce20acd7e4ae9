"""The stage `patches`, and the patches and windows that are read from it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from feast.config.load import varied
from feast.data.patches import PatchSampler, draw_weights, windows
from feast.training.trainer import new_network
from preprocess.capture import Capture
from preprocess.stages import patches
from preprocess.stages.ingest import INGEST
from preprocess.stages.memory import computed_frame
from preprocess.stages.patches import PATCHES
from tests.auto.towns import ROOF_HEIGHT, town
from tests.intake.clouds import UTM

CELL = 4  # metres: 8 voxels


@pytest.fixture(scope="module")
def frame(town_plan):
    return town_plan.store.frame("train/a")


def whole(frame):
    cells = frame.load(PATCHES)
    return cells.read(np.arange(len(cells.places)))


def town_frame(config, table, classes):
    points = np.column_stack([table[:, :3] - UTM, np.ones((len(table), 2))]).astype(np.float32)
    capture = Capture(points, classes.astype(np.int16), (), Path("town"), "room", tuple(UTM))
    return computed_frame("town", capture, config.all_stages)


def test_cells_are_squares_of_the_files_own_grid(frame):
    cells, cloud, patch = frame.load(PATCHES), frame.load(INGEST), whole(frame)
    assert sorted(patch.rows) == list(range(cloud.usable))
    np.testing.assert_array_equal(patch.features[:, :-3], cloud.features[patch.rows])
    centimetres = (town(0)[cloud.file_rows[patch.rows], :3] * 100).round().astype(np.int64)
    places = cells.places.repeat(cells.points, axis=0)
    assert not np.ptp(centimetres[:, :2] // (100 * CELL) - places, axis=0).any()
    for number, end in enumerate(cells.points.cumsum()):
        own = slice(end - cells.points[number], end)
        assert cells.voxels[number] == len(np.unique(centimetres[own] // 50, axis=0))
        assert cells.class_counts[number].tolist() == np.bincount(patch.classes[own], minlength=3).tolist()


def test_heights_see_through_a_wide_roof_and_noise_below_the_ground(town_plan):
    table = town(0)
    noise = np.random.default_rng(0).random(len(table)) < 0.02
    heights = table[:, 2] - UTM[2]
    table[noise, 2] = UTM[2] - np.random.default_rng(1).uniform(2, 30, noise.sum())
    frame = town_frame(town_plan.config, table, np.zeros(len(table)))
    patch = whole(frame)
    rows = frame.load(INGEST).file_rows[patch.rows]
    floor, nearby, terrain = patch.features[:, -3:].T
    assert (np.abs(terrain - heights[rows]) < 0.15)[~noise[rows]].mean() > 0.99
    middle = (np.abs(table[rows, :2] - UTM[:2] - 55).max(axis=1) < 25) & ~noise[rows]
    np.testing.assert_allclose([floor[middle], nearby[middle]], 0, atol=0.2)
    np.testing.assert_allclose(terrain[middle], ROOF_HEIGHT, atol=0.5)  # a voxel


@given(st.sets(st.integers(0, 899), min_size=1, max_size=40), st.sampled_from([0, 500, 2**14]))
def test_any_cells_can_be_read_alone(frame, chosen, skipped):
    cells, chosen = frame.load(PATCHES), np.array(sorted(chosen))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(patches, "_SKIPPED_ROWS", skipped)
        found = cells.read(chosen)
    wanted = np.isin(np.arange(len(cells.points)), chosen).repeat(cells.points)
    for name, values in vars(whole(frame)).items():
        np.testing.assert_array_equal(getattr(found, name), values[wanted])


@given(st.integers(30, 50_000), st.integers(1, 5))
def test_windows_share_out_the_cells(frame, most, step):
    cells = frame.load(PATCHES)
    wanted = np.arange(0, len(cells.points), step)
    found = windows(cells, wanted, most)
    assert sorted(np.concatenate(found)) == wanted.tolist()
    assert all(len(rows) == 1 or 0 < cells.points[rows].sum() <= most for rows in found)


def test_each_point_is_labelled_once_and_with_its_surroundings(town_plan, frame):
    sampler = PatchSampler(varied(town_plan.config, {"evaluate": {"max_points": 9000}}), 1000)
    tiles, xyz = [sampler.tile(frame, n) for n in range(sampler.tile_count(frame))], frame.load(INGEST).xyz
    assert len(tiles) > 4 and sorted(np.concatenate([one.points for one in tiles])) == list(range(len(xyz)))
    for one in tiles:
        own = xyz[one.points]
        assert np.ptp(one.batch.xyz.numpy()[one.outputs] - own, axis=0).max() < 1e-4
        beyond = np.abs(xyz - xyz.clip(own.min(axis=0), own.max(axis=0)))[:, :2].max(axis=1)
        assert (beyond < 3 * CELL).sum() <= len(one.batch.xyz) <= (beyond < 4 * CELL).sum()


def test_the_balance_evens_out_the_classes():
    areas = np.array([[8.0, 0], [1, 0], [0, 1], [0, 0]])
    np.testing.assert_allclose(draw_weights(areas, 0), [0.8, 0.1, 0.1, 0])
    np.testing.assert_allclose(draw_weights(areas, 0.5), [8 / 12, 1 / 12, 3 / 12, 0])
    np.testing.assert_allclose(draw_weights(areas, 1), [4 / 9, 1 / 18, 1 / 2, 0])
    np.testing.assert_allclose(draw_weights(0 * areas, 1), 0.25)


def samples(config, frame, count):
    sampler = PatchSampler(varied(config, {"augment": {"enabled": False}}), 300)
    return [sampler.sample(frame, None, np.random.default_rng(seed))[0] for seed in range(count)]


def test_a_patch_is_small_round_and_near_the_origin(town_plan, frame):
    for batch in samples(town_plan.config, frame, 10):
        xyz = batch.xyz.numpy()
        # At 2.8 points a square metre, 300 voxels fill a circle 15 m wide, or half of one of 21 m.
        assert 250 < len(batch.levels[0]) < 450 and np.ptp(xyz[:, :2], axis=0).max() <= 24
        assert np.abs(xyz).max() < 64 + 24


def test_sparse_labels_are_found_and_never_thinned_away(town_plan):
    table, classes = town(0), np.full(40_000, -1)
    table[:, :2] = UTM[:2] + (table[:, :2] - UTM[:2]) / 6  # 25 points a voxel
    table[:, 2] = UTM[2]
    classes[np.flatnonzero((table[:, :2] < UTM[:2] + 4).all(axis=1))[:5]] = 1
    for batch in samples(town_plan.config, town_frame(town_plan.config, table, classes), 5):
        assert (batch.classes == 1).sum() == 5 and len(batch.classes) < 5 * 300


def test_nothing_depends_on_where_the_origin_is(town_plan):
    frame = town_frame(town_plan.config, town(0), np.zeros(40_000))
    shift = np.array([37, -1001, 13])
    points = frame.capture.points + np.pad(shift, (0, 2)).astype(np.float32)
    moved = replace(frame.capture, points=points, offset=tuple(UTM - shift))
    ours, theirs = whole(frame), whole(computed_frame("moved", moved, town_plan.config.all_stages))
    np.testing.assert_allclose(*(one.features[one.rows.argsort()] for one in (ours, theirs)), atol=1e-3)


def test_fine_tuning_keeps_every_layer_of_a_run_on_patches(town_plan, town_run):
    config = town_plan.config
    config = config.model_copy(update={"train": config.train.model_copy(update={"init_from": town_run})})
    started, trained = new_network(config)[1].state_dict(), load_file(town_run / "model.safetensors")
    assert [name for name, value in trained.items() if not value.equal(started[name])] == []
