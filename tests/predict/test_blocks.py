import numpy as np
import pytest
from hypothesis import given

from feast.evaluation import blocks
from tests.geometry.clouds import clouds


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
