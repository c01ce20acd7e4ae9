import numpy as np
import pytest
from scipy.spatial import KDTree

from preprocess.geometry.normals import estimate_normals, fit_planes
from tests.datasets.writers.rooms import cloud


def test_planes_match_an_eigendecomposition():
    xyz = np.random.RandomState(0).rand(500, 3).astype(np.float32)
    around = xyz[KDTree(xyz).query(xyz, 11)[1]].astype(np.float64)
    expected = np.linalg.svd(around - around.mean(axis=1, keepdims=True))[2][:, 2]
    np.testing.assert_allclose(np.abs((fit_planes(xyz, 10).normals * expected).sum(axis=1)), 1, atol=1e-6)


def test_normals_face_the_room_whatever_the_order():
    random, (xyz, expected) = np.random.RandomState(0), cloud(0.015)
    xyz += random.normal(0, 0.002, xyz.shape).astype(np.float32)
    normals, order = estimate_normals(xyz), random.permutation(len(xyz))
    assert ((normals * expected).sum(axis=1) > 0.98).mean() > 0.85
    np.testing.assert_array_equal(estimate_normals(xyz[order]), normals[order])


@pytest.mark.parametrize("xyz", [[[1, 2, 3]], [[1, 2, 3]] * 5, [[step, 0, 0] for step in range(5)]])
def test_clouds_without_a_plane(xyz):
    normals = estimate_normals(np.array([*xyz, [np.nan] * 3], np.float32))
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), [1] * len(xyz) + [0], atol=1e-6)
