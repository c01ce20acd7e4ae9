import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from feast.config.training import AugmentSettings
from feast.data.augment_images import augment_view
from feast.data.transforms import random_matrix
from preprocess.geometry.correspondences import Links
from tests.tiny import IMAGE_SIZE, built, sample, street, write_frame

seeds = st.integers(0, 2**32)


@given(seeds)
def test_a_transform_keeps_shapes_and_the_vertical(seed):
    matrix = random_matrix(AugmentSettings(rotate=1), np.random.default_rng(seed))
    scale = matrix[2, 2]
    assert 0.9 <= scale <= 1.1
    np.testing.assert_allclose(matrix @ matrix.T, scale**2 * np.eye(3), atol=1e-6)


@given(seeds)
def test_every_link_reads_its_own_pixel_after_a_crop_and_a_flip(seed):
    random = np.random.default_rng(seed)
    image = random.integers(0, 256, (20, 30, 3), np.uint8)
    pixels = (random.integers(0, [60, 40], (200, 2)) / 2).astype(np.float32)  # half of them on a pixel's edge
    links = Links(np.arange(200), np.arange(200), np.arange(200), pixels, np.ones(200, bool))
    changed, kept = augment_view(image, links, AugmentSettings(image_crop=(17, 12), colour_jitter=0), random)
    assert changed.shape == (12, 17, 3) and len(kept.point) > 20
    np.testing.assert_array_equal(
        changed[*kept.pixels.astype(int).T[::-1]], image[*pixels[kept.point].astype(int).T[::-1]]
    )


def test_a_point_on_red_still_reads_red_in_the_batch(folder):
    points, ids = street(1, count=6000)
    image = np.zeros((*IMAGE_SIZE[::-1], 3), np.uint8)
    image[:, :48, 0] = image[:, 48:, 2] = 255  # red on the left, where y > 0
    points[:, 3] = np.where(np.abs(points[:, 1]) < 1.5, 0, np.sign(points[:, 1]))
    write_frame(folder / "raw", "08/000000", points, ids, image)
    augment = {
        "rotate": 1,
        "image_scale": [0.6, 1.7],
        "image_crop": [60, 30],
        "colour_jitter": 0,
        "lasermix": 0,
        "polarmix": 0,
    }
    plan = built(folder, augment=augment, model={"image_stride": 2})
    for seed in range(20):
        batch = sample(plan, "08/000000", np.random.default_rng(seed))
        regions = batch.camera_view.images[0][::2, ::2].flatten(0, 1)
        sides = torch.zeros(len(batch.levels[0].adjacent))
        sides[batch.levels[0].from_finer] = batch.features[:, 0]
        cell_sides = batch.features[batch.range_view.cell_to_point.flatten(), 0]
        for pairing, side in ((batch.camera_view.voxels, sides), (batch.camera_view.range_cells, cell_sides)):
            colours, side = regions[pairing.windows[:, 4]], side[pairing.items]
            assert side.count_nonzero() > 5
            assert (colours[side > 0] == torch.tensor([255, 0, 0])).all()
            assert (colours[side < 0] == torch.tensor([0, 0, 255])).all()


def test_images_are_dropped_in_training_only(folder):
    plan = built(folder, augment={"drop_images": 0.5, "lasermix": 0, "polarmix": 0, "image_crop": None})
    blind = [sample(plan, "00/000000", np.random.default_rng(seed)).camera_view is None for seed in range(40)]
    assert 10 <= sum(blind) <= 30
    assert sample(built(folder, augment={"drop_images": 1}), "00/000000").camera_view is not None
