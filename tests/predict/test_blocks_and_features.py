import numpy as np
import pytest
from feast.predict.features import Features, Seen
from hypothesis import given

from feast.predict import blocks
from preprocess.errors import InputError
from tests.geometry.clouds import clouds

UNIT, BYTE = Seen(0, 0.3, 0.99), Seen(0, 80, 255)


def cut(xyz, widest=1e4):
    return list(blocks.blocks(xyz, np.arange(len(xyz), dtype=np.int32), widest))


@given(clouds())
def test_each_point_is_labelled_by_one_block_whatever_the_order(xyz):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_POINTS", 40)
        found, backwards = cut(xyz), cut(xyz[::-1])
    assert sorted(np.concatenate([rows[own] for rows, own in found])) == list(range(len(xyz)))
    assert all(len(rows) <= 40 or not np.ptp(xyz[rows], axis=0).any() for rows, _ in found)
    assert [set(rows) for rows, _ in found] == [set(len(xyz) - 1 - rows) for rows, _ in backwards]


def test_strays_and_distant_points_get_blocks_of_their_own():
    near = np.random.default_rng(0).normal(size=(50, 3))
    assert [len(rows) for rows, _ in cut(np.vstack([near, [0, 0, -4000]]))] == [50, 1]
    assert [len(rows) for rows, _ in cut(np.array([[0.0, 0, 0], [1e7, 0, 0]]))] == [1, 1]


@pytest.mark.parametrize(
    ("seen", "given_top", "top"),
    [(UNIT, 0.8, 0.8), (UNIT, 255, 1), (UNIT, 65535, 1), (UNIT, 0, 0), (BYTE, 1, 255), (BYTE, 90, 90)],
)
def test_intensity_is_brought_to_the_training_scale(seen, given_top, top):
    features = Features({"remission": seen}, {"intensity": np.array([0, given_top])}, {}, "scan")
    assert features.of(np.arange(2), None)[:, 0].tolist() == pytest.approx([0, top])


@pytest.mark.parametrize("values", [[0, 4095], [0, 7], [-30, 5]])
def test_an_unclear_scale_is_refused_until_the_user_gives_it(values):
    with pytest.raises(InputError, match=r"scan: intensity runs from .* --scale intensity=FACTOR"):
        Features({"remission": UNIT}, {"intensity": np.array(values)}, {}, "scan")
    features = Features({"remission": UNIT}, {"intensity": np.array(values)}, {"intensity": 0.5}, "scan")
    assert features.of(np.array([1]), None)[0, 0] == values[1] / 2


def test_a_missing_feature_is_filled_and_reported(caplog):
    assert Features({"remission": UNIT}, {}, {}, "scan").of(np.arange(1), None)[0, 0] == pytest.approx(0.3)
    assert "scan has no intensity" in caplog.text
