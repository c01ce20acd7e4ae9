"""Wide roofs that are made from small ones."""

import numpy as np
import pytest

from feast.data.roofs import with_wide_roof
from feast.data.scene import NO_FRAME, Scene
from preprocess.stages.patches import HEIGHTS

GROUND, ROOF, EDGE = 0, 1, 0.5


def yard(height=4.0, label=ROOF, roughness=0.0):
    """40 m of level ground, around a pitched roof of 8 m."""
    random = np.random.default_rng(0)
    xy = random.uniform(-20, 20, (16_000, 2))
    on_roof = np.abs(xy).max(axis=1) < 4
    z = on_roof * (height + 0.1 * xy[:, 0] + random.uniform(0, roughness, len(xy)))
    xyz, features = (np.column_stack(parts).astype(np.float32) for parts in ([xy, z], [0 * z, 0 * z, z]))
    rows = np.arange(len(xyz))
    return Scene(("yard",), HEIGHTS, 0 * rows, rows, xyz, features, np.where(on_roof, label, GROUND), False)


@pytest.mark.parametrize("seed", range(6))  # with each, one of the few tries falls well inside the roof
def test_a_small_roof_becomes_a_wide_level_one_that_hides_the_ground(seed):
    scene = yard()
    made = with_wide_roof(scene, EDGE, np.random.default_rng(seed))
    np.testing.assert_array_equal(scene.xyz, yard().xyz)
    roof, rest = made.take(made.source == NO_FRAME), made.take(made.source != NO_FRAME)
    assert (roof.classes == ROOF).all() and len(roof) <= 2.1 * len(scene)
    assert np.ptp(roof.xyz[:, 1]) > 40 and np.ptp(roof.xyz[:, 0]) > 14
    assert np.ptp(roof.xyz[:, 2]) < 0.01 and 3.6 <= roof.xyz[0, 2] <= 2 * 4.4
    np.testing.assert_allclose(roof.features, roof.xyz[:, 2:] * [0, 0, 1], atol=0.01)
    np.testing.assert_array_equal(rest.xyz, scene.xyz[scene.xyz[:, 0] < roof.xyz[:, 0].min()])
    assert len(roof) / np.ptp(roof.xyz[:, :2], axis=0).prod() == pytest.approx(10, rel=0.35)


@pytest.mark.parametrize("unsuited", [{"height": 1.5}, {"label": -1}, {"roughness": 3}])
def test_nothing_low_unlabelled_or_thick_is_taken_for_a_roof(unsuited):
    scene = yard(**unsuited)
    assert with_wide_roof(scene, EDGE, np.random.default_rng(0)) is scene
