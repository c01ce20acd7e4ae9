"""The usual tools' quickest ways to the geometry's results. Each returns its results in its own layout."""

from itertools import product

import numpy as np
import open3d
import torch
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree

from preprocess.arrays import Array, Float32, Int32, Int64
from preprocess.geometry.projection import Camera

# The taps after the centre; the table is symmetric, so they give the others.
_HALF_STEPS = np.array(list(product((-1, 0, 1), repeat=3)), np.int32)[14:]


def numpy_voxels(xyz: Float32, size: float) -> tuple[Array, Array, Array, Array]:
    """Centroids, counts, cells and each point's voxel."""
    columns = np.ascontiguousarray(xyz.T, np.float64)
    cells = np.floor(columns / size).astype(np.int64)
    keys, _ = _linear_keys(cells)
    _, voxels, counts = np.unique(keys, return_inverse=True, return_counts=True)
    members = np.empty(len(counts), np.int64)
    members[voxels] = np.arange(len(voxels))
    centroids = np.stack([np.bincount(voxels, column) for column in columns]) / counts
    return centroids.T, counts, cells.take(members, axis=1).T, voxels


def open3d_voxels(xyz: Float32, size: float) -> tuple[Array]:
    """Only the centroids."""
    cloud = open3d.t.geometry.PointCloud(open3d.core.Tensor.from_numpy(xyz.astype(np.float64)))
    return (cloud.voxel_down_sample(size).point.positions.numpy(),)


def numpy_range_image(xyz: Float32, height: int, width: int, up: float, down: float) -> tuple[Array, Array]:
    x, y, z = np.ascontiguousarray(xyz.T, np.float64)
    planar = x * x + y * y
    column = (np.pi - np.arctan2(y, x)) * (width / (2 * np.pi))
    row = (np.radians(up) - np.arctan2(z, np.sqrt(planar))) * (height / np.radians(up - down))
    cells = row.clip(0, height - 1).astype(np.int64) * width + column.clip(0, width - 1).astype(np.int64)
    # Two scatters are much quicker than the customary sort by range.
    squared, least = planar + z * z, np.full(height * width, np.inf)
    np.minimum.at(least, cells, squared)
    winners, nearest = np.flatnonzero(squared == least[cells])[::-1], np.full(height * width, -1)
    nearest[cells[winners]] = winners
    return cells, nearest.reshape(height, width)


def numpy_projection(xyz: Float32, camera: Camera) -> tuple[Array, Array, Array]:
    seen = camera.cloud_to_camera[:, :3] @ xyz.T + camera.cloud_to_camera[:, 3:]
    ahead = np.flatnonzero(seen[2] > 0)
    seen = seen.take(ahead, axis=1)
    u, v = pixels = (camera.intrinsics[:2] @ seen / seen[2]).astype(np.float32)
    inside = np.flatnonzero((u >= 0) & (u < camera.size[0]) & (v >= 0) & (v < camera.size[1]))
    return ahead[inside], seen.take(inside, axis=1).T, pixels.take(inside, axis=1).T


def numpy_table(cells: Int32) -> Int32:
    keys, strides = _linear_keys(np.ascontiguousarray(cells.T, np.int64))
    rows = np.argsort(keys)
    keys, table = keys[rows], _centres_only(len(cells))
    for tap, step in enumerate(_HALF_STEPS @ strides, 14):
        wanted = keys + step
        places = np.searchsorted(keys, wanted)
        found = np.flatnonzero(keys.take(places, mode="clip") == wanted)
        _link(table, rows[found], tap, rows[places[found]])
    return table


def scipy_table(cells: Int32) -> Int32:
    voxels, others = _scipy_tree(cells).query_pairs(1, p=np.inf, output_type="ndarray").T
    places, table = cells @ np.array([9, 3, 1]), _centres_only(len(cells))
    _link(table, voxels, places[others] - places[voxels] + 13, others)
    return table


def open3d_table(cells: Int32) -> Int32:
    core, table = open3d.core, _centres_only(len(cells))
    known = core.HashSet(2 * len(cells), core.int32, (3,))
    rows = np.empty(known.capacity(), np.int32)
    rows[known.insert(core.Tensor.from_numpy(cells))[0].numpy()] = np.arange(len(cells))
    for tap, step in enumerate(_HALF_STEPS, 14):
        slots, hits = known.find(core.Tensor.from_numpy(cells + step))
        found = np.flatnonzero(hits.numpy())
        _link(table, found, tap, rows[slots.numpy()[found]])
    return table


def spconv_pairs(cells: Int32) -> tuple[Array, Array]:
    """Its own pair lists, which is all that its convolution needs."""
    from spconv.core import ConvAlgo
    from spconv.pytorch.ops import get_indice_pairs

    columns = np.zeros((4, len(cells)), np.int32)
    columns[1:] = cells.T
    columns -= columns.min(axis=1, keepdims=True)
    indices, extent, ones = (
        torch.from_numpy(columns.T.copy()),
        (columns[1:].max(axis=1) + 1).tolist(),
        [1] * 3,
    )
    _, pairs, counts = get_indice_pairs(
        indices, 1, extent, ConvAlgo.Native, [3] * 3, ones, ones, ones, [0] * 3, subm=True
    )
    return pairs.numpy(), counts.numpy()


def table_of_pairs(pairs: Array, counts: Array) -> Int32:
    table = _centres_only(pairs.shape[2])
    for tap, count in enumerate(counts[:13]):
        _link(table, pairs[1, tap, :count], tap, pairs[0, tap, :count])
    return table


def scipy_nearest(points: Float32, k: int) -> Array:
    return _scipy_tree(points).query(points, k + 1)[1][:, 1:]  # each point finds itself first


def pykdtree_nearest(points: Float32, k: int) -> Array:
    return KDTree(points).query(points, k + 1, sqr_dists=True)[1][:, 1:]


def open3d_nearest(points: Float32, k: int) -> Array:
    tensor = open3d.core.Tensor.from_numpy(points)
    search = open3d.core.nns.NearestNeighborSearch(tensor)
    search.knn_index()
    return search.knn_search(tensor, k + 1)[0].numpy()[:, 1:]


def open3d_farthest(xyz: Float32, count: int) -> Array:
    """From row 0; the chosen points come in row order."""
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz.astype(np.float64)))
    return np.asarray(cloud.farthest_point_down_sample(count).points)


def _scipy_tree(points: Array) -> cKDTree:
    return cKDTree(points, balanced_tree=False)  # quicker to build than the default, and to search


def _linear_keys(columns: Int64) -> tuple[Int64, Int64]:
    """Keys of cells [3, N] with a margin of one cell, and the axes' strides."""
    x, y, z = columns - (columns.min(axis=1, keepdims=True) - 1)
    depth, height = y.max() + 2, z.max() + 2
    return (x * depth + y) * height + z, np.array([depth * height, height, 1])


def _centres_only(voxels: int) -> Int32:
    table = np.full((voxels, 27), -1, np.int32)
    table[:, 13] = np.arange(voxels)
    return table


def _link(table: Int32, voxels: Array, taps: Array | int, others: Array) -> None:
    table[voxels, taps], table[others, 26 - taps] = others, voxels
