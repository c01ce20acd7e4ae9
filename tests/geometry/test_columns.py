import numpy as np
import pytest

from preprocess.geometry.columns import column_heights


@pytest.mark.parametrize("count", [1, 2, 400])
def test_against_comparing_every_pair(count):
    xyz = np.random.default_rng(count).normal(0, 2, (count, 3)).astype(np.float32)
    expected = []
    for edge in (0.25, 0.5, 1, 2):
        cells = np.floor(xyz[:, :2] / edge)
        above = np.where((cells[:, None] == cells).all(axis=2), xyz[:, 2, None] - xyz[:, 2], 0)
        expected += [above.max(axis=1), -above.min(axis=1)]
    np.testing.assert_allclose(column_heights(xyz, 0.25), np.log(np.array(expected).T + 0.02), atol=1e-5)
