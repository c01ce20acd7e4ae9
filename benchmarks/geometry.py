"""Voxels, range images, projection, neighbours and sampling, against peers whose results must agree."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree

from benchmarks import geometry_peers as peers
from benchmarks.held_out import THINNING, read_xyz, scan_files, sequences
from benchmarks.table import Table
from benchmarks.timing import median_seconds
from preprocess.arrays import Array, Float32
from preprocess.formats.kitti_calibration import parse_camera
from preprocess.geometry.adjacency import adjacency_tables
from preprocess.geometry.farthest import farthest_points
from preprocess.geometry.nearest import nearest_neighbours
from preprocess.geometry.projection import Camera, project
from preprocess.geometry.range_image import render_range_image
from preprocess.geometry.voxels import VoxelLevel, voxelize

PEERS = ["NumPy", "Open3D", "SciPy", "pykdtree", "spconv"]
VOXEL_SIZE, LEVELS, NEIGHBOURS = 0.05, 5, 16
RANGE_IMAGE = (64, 2048, 3.0, -25.0)
IMAGE_SIZE = (1226, 370)
SAMPLED_FROM = (1024, 24_576)  # points of an object, and of a scene's crop


@dataclass(frozen=True)
class Contest:
    name: str
    ours: Callable[[], Any]
    theirs: dict[str, Callable[[], Any]]
    check: Callable[[Any, Any], None]  # raises unless our result and a peer's agree

    def seconds(self) -> tuple[float, dict[str, float]]:
        for peer in self.theirs.values():
            self.check(self.ours(), peer())
        return median_seconds(self.ours), {name: median_seconds(peer) for name, peer in self.theirs.items()}


def contests(xyz: Float32, camera: Camera) -> Iterator[Contest]:
    voxels = voxelize(xyz, VOXEL_SIZE, LEVELS)
    centroids = voxels.levels[0].centroids

    def at_each_level(peer: Callable[[Array], Any]) -> Callable[[], list[Any]]:
        return lambda: [peer(level.cells) for level in voxels.levels]

    yield Contest(
        "voxelize",
        lambda: voxelize(xyz, VOXEL_SIZE, 1).levels[0],
        {
            "NumPy": partial(peers.numpy_voxels, xyz, VOXEL_SIZE),
            "Open3D": partial(peers.open3d_voxels, xyz, VOXEL_SIZE),
        },
        same_voxels,
    )
    yield Contest(
        "range image",
        partial(render_range_image, xyz, *RANGE_IMAGE),
        {"NumPy": partial(peers.numpy_range_image, xyz, *RANGE_IMAGE)},
        same_fields,
    )
    yield Contest(
        "projection",
        partial(project, xyz, camera),
        {"NumPy": partial(peers.numpy_projection, xyz, camera)},
        same_fields,
    )
    yield Contest(
        f"neighbour tables, {LEVELS} levels",
        partial(adjacency_tables, voxels),
        {
            "NumPy": at_each_level(peers.numpy_table),
            "Open3D": at_each_level(peers.open3d_table),
            "SciPy": at_each_level(peers.scipy_table),
        }
        | ({"spconv": at_each_level(peers.spconv_pairs)} if find_spec("spconv") else {}),
        same_tables,
    )
    yield Contest(
        f"{NEIGHBOURS} nearest voxels",
        partial(nearest_neighbours, centroids, NEIGHBOURS),
        {
            "Open3D": partial(peers.open3d_nearest, centroids, NEIGHBOURS),
            "SciPy": partial(peers.scipy_nearest, centroids, NEIGHBOURS),
            "pykdtree": partial(peers.pykdtree_nearest, centroids, NEIGHBOURS),
        },
        partial(same_distances, centroids),
    )


def same_voxels(ours: VoxelLevel, theirs: tuple[Array, ...]) -> None:
    """Each tool numbers its voxels in its own way."""
    centroids, *others = theirs
    rows = cKDTree(ours.centroids).query(centroids)[1]
    assert_array_equal(np.sort(rows), np.arange(len(ours.counts)))
    assert_allclose(centroids, ours.centroids[rows], atol=1e-4)
    if others:
        counts, cells, point_to_voxel = others
        assert_array_equal(counts, ours.counts[rows])
        assert_array_equal(cells, ours.cells[rows])
        assert_array_equal(rows[point_to_voxel], ours.from_finer)


def same_fields(ours: object, theirs: tuple[Array, ...]) -> None:
    for own, other in zip(vars(ours).values(), theirs, strict=True):
        assert_allclose(own, other, rtol=0, atol=1e-3)


def same_tables(ours: list[Array], theirs: list[Any]) -> None:
    for own, other in zip(ours, theirs, strict=True):
        assert_array_equal(own, peers.table_of_pairs(*other) if isinstance(other, tuple) else other)


def same_distances(points: Float32, ours: Array, theirs: Array) -> None:
    """Peers break ties as they like, and two of them round to float32."""
    own, other = (np.linalg.norm(points[rows] - points[:, None], axis=2) for rows in (ours, theirs))
    assert_allclose(own, other, rtol=1e-5)


def sampling_contest(scan: Float32, size: int) -> Contest:
    xyz = np.random.default_rng(0).permutation(scan)[:size]
    return Contest(
        f"farthest {size // 4:,}",
        partial(farthest_points, xyz, size // 4, start=0),
        {"Open3D": partial(peers.open3d_farthest, xyz, size // 4)},
        lambda ours, theirs: assert_array_equal(xyz[np.sort(ours)], theirs),
    )


def row(name: str, points: int, ours: float, theirs: dict[str, float], fastest: float) -> list[str]:
    times = [f"{1e3 * theirs[peer]:.3g}" if peer in theirs else "" for peer in PEERS]
    return [name, f"{points:,}", f"{1e3 * ours:.3g}", *times, f"{fastest / ours:.1f}x"]


def measure(root: Path) -> list[Table]:
    sequence = sequences(root)[0]
    scan, calibration = read_xyz(scan_files(sequence)[0]), sequence / "calib.txt"
    camera = parse_camera(calibration.read_bytes(), calibration, IMAGE_SIZE)
    rows = []
    for xyz, sampled_from in zip((scan[::THINNING].copy(), scan), SAMPLED_FROM, strict=True):
        our_sum = fastest_sum = 0.0
        for contest in contests(xyz, camera):
            ours, theirs = contest.seconds()
            rows.append(row(contest.name, len(xyz), ours, theirs, min(theirs.values())))
            our_sum, fastest_sum = our_sum + ours, fastest_sum + min(theirs.values())
        rows.append(row("those five in sum", len(xyz), our_sum, {}, fastest_sum))
        contest = sampling_contest(scan, sampled_from)
        ours, theirs = contest.seconds()
        rows.append(row(contest.name, sampled_from, ours, theirs, min(theirs.values())))
    return [Table("Geometry, in ms", ["work", "points", "ours", *PEERS, "against the fastest"], rows)]
