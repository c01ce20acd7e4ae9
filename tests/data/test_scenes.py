"""Views, crops, mixing and tiles."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from feast.config.training import AugmentSettings
from feast.data.mixing import lasermix, polarmix, sectormix
from feast.data.scene import Scene
from feast.data.tiles import cut_tile, tile_count
from feast.data.transforms import Elastic, crop, disturb_features
from feast.data.voxel_sample import voxel_sample
from preprocess.capture import COLOUR, NORMAL
from preprocess.geometry.views import view_matrix
from preprocess.stages.range_images import RANGE_IMAGES
from tests.geometry.clouds import clouds
from tests.tiny import IMAGE_SIZE, P2, TR, built, sample, street, write_frame

UNMIXED = {"lasermix": 0, "polarmix": 0}


def scene_of(xyz, name="a", classes=None, features=None, names=()):
    count = len(xyz)
    features = np.zeros((count, 0), np.float32) if features is None else np.float32(features)
    classes = np.zeros(count, np.int16) if classes is None else classes
    return Scene(
        (name,), names, np.zeros(count, int), np.arange(count), np.float32(xyz), features, classes, True
    )


def fields(batch):
    levels = [vars(level) | {"sizes": 0} for level in batch.levels]
    return [
        levels,
        vars(batch.range_view),
        vars(batch.camera_view.voxels),
        vars(batch.camera_view.range_cells),
    ]


@pytest.mark.parametrize("view", [0, 1, 2])
def test_cached_indices_equal_rebuilt_ones(folder, view):
    plan = built(folder, augment={"views": 3})
    scene = Scene.of(plan.store.frame("00/000001", view=view), plan.config).transformed(view_matrix(view))
    cached, rebuilt = (
        voxel_sample(replace(scene, intact=intact), view_matrix(view), plan.config, None)
        for intact in (True, False)
    )
    torch.testing.assert_close(fields(cached), fields(rebuilt))


def test_views_are_cached_for_training_frames_only_and_more_views_keep_the_first(folder):
    two, three = (built(folder, augment={"views": count}) for count in (2, 3))
    assert [shard.views["voxelize"] for shard in three.shards] == [3, 3, 1]
    assert set(two.stage_paths("neighbors")) < set(three.stage_paths("neighbors"))
    assert two.stage_paths("correspondences") == three.stage_paths("correspondences")


@pytest.mark.parametrize(
    ("change", "rebuilds"),
    [
        ({"rotate": 1, "tilt": 5, "shift": 1}, False),
        *((change, True) for change in ({"scale_per_axis": True}, {"jitter": 0.01}, {"elastic": [[1, 1]]})),
        *(({name: share}, True) for name, share in (("drop_points", 1), ("crop_share", 0.5), ("mix3d", 1))),
    ],
    ids=str,
)
def test_only_changes_that_spoil_the_indices_rebuild_them(folder, change, rebuilds):
    plan = built(folder, augment=UNMIXED | change)
    frames = [plan.store.frame(name) for name in ("00/000000", "01/000000")]
    assert (
        plan.config.model.sampler(plan.config).sample(frames[0], lambda: frames[1], np.random.default_rng(0))[
            1
        ]
        == rebuilds
    )


@pytest.mark.parametrize("method", ["mix3d", "lasermix", "polarmix", "sectormix"])
def test_a_mixed_point_keeps_its_own_scans_camera_and_range_pixels(folder, method):
    """A point's feature names its scan and row, and an image's colours name its scan and pixel."""
    raw, (width, height) = [], IMAGE_SIZE
    for scan, frame_id in enumerate(["00/000000", "01/000000"]):
        points, ids = street(scan)
        points = points[np.lexsort(points.T[::-1])]
        points[:, 3] = 10_000 * scan + np.arange(len(points))
        rows, columns = np.mgrid[:height, :width]
        write_frame(
            folder / "raw", frame_id, points, ids, np.uint8(np.dstack([columns, rows, 0 * rows + scan]))
        )
        raw.append(points)
    augment = UNMIXED | {
        method: 1,
        "polarmix_classes": [12],
        "colour_jitter": 0,
        "image_flip": 0,
        "image_crop": None,
    }
    # Voxels so small that each holds one point, and regions of 2 x 2 pixels
    plan = built(folder, augment=augment, voxelize={"size": 0.001}, model={"image_stride": 2})
    cells_of = [
        plan.store.frame(name).load(RANGE_IMAGES).point_to_cell for name in ("00/000000", "01/000000")
    ]
    for seed in range(4):
        batch = sample(plan, "00/000000", np.random.default_rng(seed))
        scans, rows = np.divmod(batch.features[:, 0].long().numpy(), 10_000)
        assert set(scans) == {0, 1}
        own_cells = [cells_of[scan][row] + scan * 16 * 64 for scan, row in zip(scans, rows, strict=True)]
        np.testing.assert_array_equal(batch.range_view.point_to_cell, own_cells)

        regions = torch.cat([image[::2, ::2].flatten(0, 1) for image in batch.camera_view.images]).numpy()
        point_of_voxel = batch.levels[0].from_finer.argsort()
        point_of_cell = batch.range_view.cell_to_point.flatten()
        for pairing, point_of in (
            (batch.camera_view.voxels, point_of_voxel),
            (batch.camera_view.range_cells, point_of_cell),
        ):
            points = point_of[pairing.items].numpy()
            xyz = np.array([raw[scans[point]][rows[point], :3] for point in points])
            uw, vw, w = P2 @ np.vstack([TR, [0, 0, 0, 1]]) @ np.vstack([xyz.T, np.ones(len(xyz))])
            expected = np.column_stack([uw / w // 2 * 2, vw / w // 2 * 2, scans[points]])
            np.testing.assert_array_equal(regions[pairing.windows[:, 4]], expected)


def test_lasermix_alternates_bands_of_elevation():
    angles = np.radians(np.linspace(-20, 0, 400))
    xyz = np.column_stack([np.cos(angles), 0 * angles, np.sin(angles)])
    mixed = lasermix(scene_of(xyz), scene_of(2 * xyz, "b"), bands=4)
    by_height = mixed.source[mixed.rows.argsort()]
    assert sorted(mixed.rows) == list(range(400))
    assert (
        by_height[[50, 150, 250, 350]].tolist() == [0, 1, 0, 1] and np.count_nonzero(np.diff(by_height)) == 3
    )


def test_polarmix_swaps_a_half_turn_and_pastes_three_copies():
    angles = np.radians(np.arange(360) + 0.5)
    ring = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    second = scene_of([*ring, [5, 0, 1]], "b", classes=np.int16([0] * 360 + [7]))
    mixed = polarmix(scene_of(ring), second, [7], np.random.default_rng(0))
    assert np.bincount(mixed.source[mixed.classes == 0]).tolist() == [180, 180]
    assert sorted(mixed.rows[mixed.classes == 0]) == list(range(360))
    copies = mixed.xyz[mixed.classes == 7]
    assert len(np.unique(copies, axis=0)) == 3
    np.testing.assert_allclose(np.hypot(copies[:, 0], copies[:, 1]), 5, rtol=1e-6)


@given(st.integers(0, 2**32), st.sampled_from([0, 0.5]))
def test_sectors_of_four_scans_fill_one_turn(seed, mirror):
    angles = np.radians(np.arange(360) + 0.5)
    ring = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    mixed = sectormix([scene_of(ring, name) for name in "abcd"], mirror, np.random.default_rng(seed))
    degrees = (np.degrees(np.arctan2(mixed.xyz[:, 1], mixed.xyz[:, 0])) % 360).astype(int)
    assert sorted(degrees) == list(range(360))
    around = mixed.source[degrees.argsort()]
    assert (around != np.roll(around, 1)).sum() == len(mixed.frames) == 4
    np.testing.assert_allclose(np.abs(mixed.xyz), np.abs(ring[mixed.rows]), atol=1e-6)


def test_sectors_that_all_miss_their_points_leave_the_scan():
    scene = scene_of([[0, 0, 1]])
    assert sectormix([scene] * 4, 0.5, np.random.default_rng(0)) is scene


def test_normals_stay_normal_under_uneven_scaling():
    slope = scene_of([[1, 0, -1], [0, 0, 0]], features=[[0.5**0.5, 0, 0.5**0.5]] * 2, names=NORMAL)
    moved = slope.transformed(np.diag([2.0, 1, -1]) @ view_matrix(3))
    assert moved.features[0] @ (moved.xyz[0] - moved.xyz[1]) == pytest.approx(0, abs=1e-6)
    assert np.linalg.norm(moved.features[0]) == pytest.approx(1)


def test_a_crop_is_a_ball_and_elastic_distortion_is_smooth():
    line = scene_of(np.arange(1000)[:, None] * [0.01, 0, 0])
    assert np.ptp(crop(line, 100, np.random.default_rng(0)).rows) == 99
    moved = Elastic(cell=0.8, magnitude=1.6)(line, np.random.default_rng(0)).xyz - line.xyz
    assert moved.std() > 0.05 and np.abs(np.diff(moved, axis=0)).max() < 0.01


def test_colour_changes_stay_in_range_and_leave_the_cache_alone():
    colours = np.random.default_rng(0).uniform(0.4, 0.6, (50, 3)).astype(np.float32)
    scene = scene_of(colours, features=colours.copy(), names=COLOUR)
    changed = disturb_features(
        scene, AugmentSettings(auto_contrast=1, colour_noise=0.5), np.random.default_rng(0)
    )
    assert changed.features.min() == 0 and changed.features.max() == 1
    assert not disturb_features(
        scene, AugmentSettings(drop_colour=1), np.random.default_rng(0)
    ).features.any()
    np.testing.assert_array_equal(scene.features, colours)


MEASURED = ("intensity", *COLOUR, "nir", "other")


def measured_scene():
    features = np.random.default_rng(0).uniform(0.1, 1, (50, 6)).astype(np.float32)
    return scene_of(features[:, :3], features=features, names=MEASURED)


def test_intensity_colour_and_nir_each_give_way_to_their_mean():
    scene, random = measured_scene(), np.random.default_rng(0)
    settings = AugmentSettings(drop_features=0.5)
    samples = np.stack([disturb_features(scene, settings, random).features for _ in range(100)])
    dropped = np.isclose(samples, scene.features.mean(axis=0)).all(axis=1)
    assert (dropped ^ (samples == scene.features).all(axis=1)).all()
    assert set(map(tuple, dropped)) == {(a, b, b, b, c, 0) for a, b, c in product((0, 1), repeat=3)}


def test_dropped_features_draw_nothing_while_they_are_off():
    random = np.random.default_rng(0)
    disturb_features(measured_scene(), AugmentSettings(), random)
    assert random.random() == np.random.default_rng(0).random(4)[3]  # after contrast, colour and normals


@given(clouds(most=600), st.integers(16, 200))
def test_tiles_label_each_point_once_within_the_limit(xyz, most):
    tiles = [cut_tile(xyz, most, number) for number in range(tile_count(len(xyz), most))]
    assert all(len(rows) == min(most, len(xyz)) for rows, _ in tiles)
    assert sorted(np.concatenate([rows[labelled] for rows, labelled in tiles])) == list(range(len(xyz)))


def test_relative_intensity_is_the_same_at_any_gain(folder):
    points, ids = street(800)
    write_frame(folder / "raw", "08/000001", points * np.float32([1, 1, 1, 200]), ids)
    plan = built(folder, model={"relative_intensity": True})
    dim, bright = (sample(plan, f"08/00000{number}").features for number in range(2))
    np.testing.assert_allclose(dim, bright, rtol=1e-5)
    assert dim.mean() == pytest.approx(1)
