import numpy as np
import pytest
import torch

from feast.data.batch import to_device
from feast.data.dataset import collate
from feast.models.pcm.batch import point_sample, serialize
from feast.models.pcm.settings import ORDERS, TRAVERSALS, PcmSettings
from preprocess.geometry.pyramid import build_pyramid


def grid(*extents):
    return np.random.default_rng(0).permutation(np.indices(extents).reshape(3, -1).T - 3)


def sample(xyz, task="scenes"):
    xyz, settings = np.float32(xyz), PcmSettings(ratios=(2, 2, 2, 2))
    pyramid = build_pyramid(xyz, settings.pyramid_shape(task))
    return point_sample("cloud", xyz, xyz, np.full(len(xyz), 4), 1, pyramid, settings, task)


@pytest.mark.parametrize("extents", [(8, 8, 8), (3, 4, 5), (5, 1, 2), (2, 3, 1)])
@pytest.mark.parametrize("order", TRAVERSALS)
def test_every_step_moves_to_a_face_neighbour(order, extents):
    cells = grid(*extents)
    assert (np.abs(np.diff(cells[serialize(cells, order)], axis=0)).sum(axis=1) == 1).all()


@pytest.mark.parametrize("order", TRAVERSALS)
def test_a_variant_names_its_axes_from_the_fastest(order):
    cells = grid(4, 4, 4)
    moves = np.abs(np.diff(cells[serialize(cells, order)], axis=0)).sum(axis=0)
    assert [moves["xyz".index(axis)] for axis in order] == [48, 12, 3]


def test_the_nine_orders_differ():
    assert len({serialize(grid(4, 4, 4), order).tobytes() for order in ORDERS}) == 9


def test_interpolation_weighs_each_coarse_point_once_by_inverse_squared_distance():
    level = sample([[0, 0, 0], [1, 0, 0], [2, 0, 0], [3, 0, 0]]).levels[0]
    assert level.xyz[level.interpolation[1], 0].tolist() == [0, 3, 0]
    torch.testing.assert_close(level.weights[1], torch.tensor([0.8, 0.2, 0]))


def test_a_stray_point_does_not_overflow_the_orders():
    assert len(sample(np.vstack([grid(4, 4, 4), [1e9, 0, 0]])).levels[3].orders["hilbert"]) == 4


def test_objects_pack_with_one_class_each_and_move_to_a_device():
    batch = collate([sample(grid(2, 2, size), "classification") for size in (1, 3)])
    assert (batch.sizes, batch.classes.tolist(), batch.categories.tolist()) == ((4, 12), [4, 4], [1, 1])
    assert to_device(batch, torch.device("meta")).levels[0].orders["xyz"].is_meta
