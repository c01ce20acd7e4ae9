from dataclasses import replace

import numpy as np
import pytest
import xarray
from scipy.spatial.distance import cdist

from feast.models.pcm.settings import PcmSettings
from preprocess.cache.keys import content_digest
from preprocess.cache.reader import ShardReader
from preprocess.geometry.spatial_order import literal_spatial_order
from preprocess.stages.catalogue import STAGES, ConfiguredStage
from preprocess.stages.patches import PATCHES, CellSettings
from preprocess.stages.sampling import SAMPLING, SamplingSettings
from tests.tiny import IMAGE_SIZE, P2, TR, built, street, write_frame

# When one of these digests changes, raise that stage's version too: users' caches are keyed on it.
PINNED = {
    "ingest": (3, "9ffa13a4fcd1d094"),
    "patches": (1, "b493e2e3a8ce653a"),
    "voxelize": (1, "0be8ef62bd6297be"),
    "range_images": (1, "b9fbc61a468a2cb5"),
    "correspondences": (1, "b61e8a5ceab9b2b7"),
    "neighbors": (2, "1512697cb72b0ef5"),
    "serialize": (1, "f95fecc2d09b7e8b"),
    "sampling": (1, "c9380a89dc45fc1d"),
}


def with_every_stage(folder):
    plan = built(folder)
    shape = PcmSettings().pyramid_shape("scenes")
    for configured in (
        ConfiguredStage(SAMPLING, SamplingSettings(points=200, shape=shape)),
        ConfiguredStage(PATCHES, CellSettings(voxel=0.5, widest_object=16, classes=19)),
    ):
        for task in plan.tasks(configured.stage.name):
            replace(task, configured=configured).run()
    return plan


def stage_digest(plan, name):
    reader = ShardReader(plan.shards[0].path(plan.config.cache.root, name))
    arrays = [
        reader.entry(raw.id).read(array) for raw in plan.shards[0].frames for array in STAGES[name].arrays
    ]
    # Image bytes depend on the PNG encoder that wrote the test's files.
    return content_digest(b"".join(array.tobytes() for array in arrays if array.dtype != np.uint8))


def test_a_stage_cannot_change_and_keep_its_version(folder):
    plan = with_every_stage(folder)
    assert {name: (stage.version, stage_digest(plan, name)) for name, stage in STAGES.items()} == PINNED


def test_xarray_opens_every_stage(folder):
    plan = with_every_stage(folder)
    for name, stage in STAGES.items():
        opened = xarray.open_zarr(
            plan.shards[0].path(folder / "cache", name), consolidated=False, chunks=None
        )
        assert set(opened.load()) == set(stage.arrays) and opened.attrs["stage"] == name


@pytest.fixture
def exported(folder):
    points, ids = street(5)
    points[[3, 50, 51]] = [[np.nan, 1, 1, 0], [0, 0, 0, 0.5], [np.inf, 1, 1, 0]]
    write_frame(folder / "raw", "08/000000", points, ids)
    return points, ids, with_every_stage(folder)["08/000000"]


def test_export_is_in_file_order_with_masked_points_in_place(exported):
    points, ids, arrays = exported
    good = ~arrays["point_masked"]
    assert np.flatnonzero(~good).tolist() == [3, 50, 51]
    np.testing.assert_array_equal(arrays["points"][good], points[good, :3])
    np.testing.assert_array_equal(arrays["classes"], [{0: -1, 40: 8, 50: 12}[raw] for raw in ids])
    np.testing.assert_array_equal(arrays["cells_0"][arrays["point_to_voxel"][good]], points[good, :3] // 0.5)
    assert (arrays["point_to_voxel"][~good] == -1).all() and (arrays["point_range_pixel"][~good] == -1).all()
    assert np.isnan(arrays["point_pixel"][0, ~good]).all()


def test_convolution_tables_are_exported_without_the_neighbors_stage(folder):
    arrays = built(folder, model={"camera": False})["08/000000"]
    np.testing.assert_array_equal(arrays["adjacent_2"][:, 13], np.arange(len(arrays["cells_2"])))


def test_exported_pixels_follow_the_published_formulas(exported):
    points, _, arrays = exported
    good = ~arrays["point_masked"]
    x, y, z = xyz = points[good, :3].T.astype(np.float64)
    uw, vw, w = P2 @ np.vstack([TR, [0, 0, 0, 1]]) @ np.vstack([xyz, np.ones(good.sum())])
    pixels = np.column_stack([uw / w, vw / w])
    pixels[(w <= 0) | ((pixels < 0) | (pixels >= IMAGE_SIZE)).any(axis=1)] = np.nan
    np.testing.assert_allclose(arrays["point_pixel"][0, good], pixels, atol=1e-3)
    rows = np.floor(16 * (3 - np.degrees(np.arcsin(z / np.linalg.norm(xyz, axis=0)))) / 28).clip(0, 15)
    columns = np.floor(64 * (1 - np.arctan2(y, x) / np.pi) / 2).clip(0, 63)
    np.testing.assert_array_equal(arrays["point_range_pixel"][good], np.column_stack([rows, columns]))


@pytest.mark.parametrize("kind", ["voxel", "range_cell"])
def test_both_directions_of_a_correspondence_agree(exported, kind):
    arrays = exported[2]
    rows, columns = np.nonzero(arrays[f"pixel_{kind}_0"] >= 0)
    back = arrays[f"{kind}_pixel"][0, arrays[f"pixel_{kind}_0"][rows, columns]]
    assert len(rows) > 50
    np.testing.assert_array_equal(np.floor(back), np.column_stack([columns, rows]))


def test_cached_neighbours_and_orders_equal_brute_force(exported):
    arrays = exported[2]
    distances = cdist(arrays["centroids_0"], arrays["centroids_0"])
    np.testing.assert_array_equal(arrays["nearest_voxels"], distances.argsort(axis=1, kind="stable")[:, 1:5])
    for level in range(3):
        for name, rank in (("nearest", 1), ("next_nearest", 2)):
            order = arrays[f"order_{name}_{level}"]
            literal = literal_spatial_order(
                arrays[f"centroids_{level}"], arrays[f"counts_{level}"], order[0], rank=rank
            )
            np.testing.assert_array_equal(order, literal)
