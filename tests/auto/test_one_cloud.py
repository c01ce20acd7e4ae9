"""One cloud alone is split by area."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from preprocess.datasets.folder.strip import Strip, strip_to_hold_out
from preprocess.stages.ingest import INGEST
from tests.auto.towns import auto_settings, town, write_tile
from tests.tiny import build


def test_the_sides_of_a_strip():
    xyz, rows = np.outer(np.arange(10), [0, 1, 0]), np.arange(10)
    strip = Strip(axis=1, sign=-1, start=-2.5, gap=2, context=4)
    assert str(strip).startswith("the part with y < 2.50 m")
    assert [one.tolist() for one in strip.side(xyz, rows, held_out=False)] == [[5, 6, 7, 8, 9], [True] * 5]
    taken, is_scored = strip.side(xyz, rows, held_out=True)
    assert taken.tolist() == list(range(7)) and taken[is_scored].tolist() == [0, 1, 2]


@given(st.integers(0, 1000), st.floats(0.01, 3), st.floats(0.1, 1))
def test_a_fifth_of_the_labels_is_held_out_behind_a_gap(seed, spacing, labelled_share):
    random = np.random.default_rng(seed)
    xyz = random.uniform(0, 1, (3000, 3)) * random.uniform(50, 500, 3) + random.uniform(-1e6, 1e6, 3)
    labelled = np.flatnonzero(xyz[:, 0] <= np.quantile(xyz[:, 0], labelled_share))
    strip = strip_to_hold_out(xyz, labelled, random.integers(3, size=3000), spacing)
    train, _ = strip.side(xyz, labelled, held_out=False)
    taken, is_scored = strip.side(xyz, labelled, held_out=True)
    assert is_scored.sum() / len(labelled) == pytest.approx(0.2, abs=0.01) and len(train) > 0.74 * len(
        labelled
    )
    assert 0 < strip.gap <= cKDTree(xyz[train, :2]).query(xyz[taken[is_scored], :2])[0].min()


@pytest.mark.parametrize(("axis", "sign"), [(0, 1), (0, -1), (1, 1), (1, -1)])
def test_the_side_with_its_share_of_a_rare_class_is_chosen(axis, sign):
    xyz = np.random.default_rng(0).uniform(-50, 50, (10_000, 3))
    is_rare = (np.abs(xyz[:, 1 - axis]) < 5) & (sign * xyz[:, axis] > -25)
    strip = strip_to_hold_out(xyz, np.arange(len(xyz)), is_rare, 0.1)
    assert (strip.axis, strip.sign) == (axis, sign) and strip.gap == pytest.approx(3.2)


def test_too_few_labels_or_one_place_give_no_strip():
    xyz, rows = np.random.default_rng(0).random((500, 3)), np.arange(500)
    assert not strip_to_hold_out(xyz, rows[:99], rows % 2, 0.1)
    assert not strip_to_hold_out(xyz * [0, 0, 1], rows, rows % 2, 0.1)


def test_training_sees_no_point_of_the_strip_and_only_the_strip_is_scored(tmp_path):
    write_tile(tmp_path / "raw/tile.las", town(0, 10_000))
    plan = build(auto_settings(tmp_path))
    assert plan.splits == {"train": ["tile/train"], "val": ["tile/val"]} and "is held out" in plan.warnings[0]
    train, val = (plan.store.frame(f"tile/{split}").load(INGEST) for split in ("train", "val"))
    scored = (val.xyz + val.origin)[val.classes >= 0]
    assert len(scored) == pytest.approx(2000, abs=20) and len(val.xyz) == 10_000
    assert cKDTree((train.xyz + train.origin)[:, :2]).query(scored[:, :2])[0].min() > 5  # 5% of 120 m is 6
