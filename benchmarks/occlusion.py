"""The occlusion test against ray-cast truth, and on real roads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.held_out import read_xyz
from benchmarks.table import Table
from benchmarks.timing import median_seconds
from preprocess.arrays import Bool, Float32
from preprocess.datasets.demo import rig
from preprocess.datasets.demo.materials import Label
from preprocess.datasets.demo.scene import Scene
from preprocess.datasets.demo.street import build_street
from preprocess.datasets.demo.sweep import sweep
from preprocess.formats.kitti_calibration import read_camera
from preprocess.geometry.occlusion import visible_points
from preprocess.geometry.projection import Camera, Projection, project

# The constants of the occlusion test were chosen on other streets than these.
HELD_OUT_SEEDS = range(2000, 2040)
_FRAMES = (0, 3)
_MOST_REAL_SCANS = 200
_SURFACE_TOLERANCE = 0.001  # metres; a ray ends on the point's own surface, give or take rounding


@dataclass(frozen=True)
class Sensors:
    lidar: rig.Lidar
    image_size: tuple[int, int]
    degrees_wide: float


SENSORS = {
    "demo": Sensors(rig.LIDAR, rig.CAMERA.size, 100),
    "kitti": Sensors(rig.Lidar(64, 2048, 3, -25, max_range=80, range_noise=0.02), (1241, 376), 82),
    "nuscenes": Sensors(rig.Lidar(32, 1084, 11, -31, max_range=70, range_noise=0.02), (1600, 900), 65),
}
# Metres forward, left and up from the LiDAR.
CAMERA_POSITIONS = {
    "kitti": rig.KITTI_CAMERA_POSITION,
    "nuscenes": (0.76, 0.02, -0.33),
    "beside": (0.0, -0.5, -0.1),
    "above": (-0.2, 0.2, 0.3),
}


@dataclass(frozen=True)
class View:
    projection: Projection
    camera: Camera
    visible: Bool  # [M] the truth


def ray_cast_views(
    sensors: Sensors, position: tuple[float, float, float], seeds: Iterable[int]
) -> Iterator[View]:
    camera = rig.forward_camera(sensors.image_size, sensors.degrees_wide, position)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        scene = Scene(build_street(rng))
        for frame in _FRAMES:
            pose = rig.lidar_pose(frame, rng)
            scan = sweep(scene, sensors.lidar, pose, rng)
            projection = project(scan.xyz, camera)
            rays = (scan.surface_xyz[projection.points] - position) @ pose[:3, :3].T
            lengths = np.linalg.norm(rays, axis=1)
            hits = scene.cast(pose[:3] @ (*position, 1), rays / lengths[:, None])
            yield View(projection, camera, hits.distances > lengths - _SURFACE_TOLERANCE)


def rejected_and_kept(views: list[View]) -> tuple[float, float]:
    """The share of hidden points rejected, and of visible points kept."""
    truth = np.concatenate([view.visible for view in views])
    found = np.concatenate([visible_points(view.projection, view.camera) for view in views])
    return float(np.mean(~found[~truth])), float(np.mean(found[truth]))


def real_scans(root: Path) -> Iterator[tuple[Float32, Camera, Bool]]:
    """The points, the camera and which points are road, for each labelled scan that has an image."""
    for path in sorted(root.glob("dataset/sequences/*/labels/*.label")):
        sequence = path.parents[1]
        image_path = sequence / "image_2" / f"{path.stem}.png"
        if image_path.exists() and (image := cv2.imread(str(image_path))) is not None:
            xyz = read_xyz(sequence / "velodyne" / f"{path.stem}.bin")
            camera = read_camera(sequence / "calib.txt", (image.shape[1], image.shape[0]))
            yield xyz, camera, np.fromfile(path, np.uint32) & 0xFFFF == Label.ROAD


def _against_ray_casts() -> Table:
    rows = []
    for sensors_name, sensors in SENSORS.items():
        for position_name, position in CAMERA_POSITIONS.items():
            views = list(ray_cast_views(sensors, position, HELD_OUT_SEEDS))
            hidden = np.mean(~np.concatenate([view.visible for view in views]))
            shares = (hidden, *rejected_and_kept(views))
            rows.append([sensors_name, position_name, *(f"{share:.1%}" for share in shares)])
    return Table(
        f"Occlusion: ray-cast truth on {len(HELD_OUT_SEEDS)} simulated streets",
        ["sensors", "camera", "hidden", "hidden points rejected", "visible points kept"],
        rows,
    )


def _on_real_roads(root: Path) -> Table:
    kept, road_kept, seconds = [], [], []
    for xyz, camera, road in islice(real_scans(root), _MOST_REAL_SCANS):
        projection = project(xyz, camera)
        visible = visible_points(projection, camera)
        seconds.append(median_seconds(partial(visible_points, projection, camera), repeats=1))
        kept.append(visible)
        road_kept.append(visible[road[projection.points]])
    if not kept:
        raise SystemExit(f"{root} has no labelled scan with an image under dataset/sequences.")
    worst = min(scan.mean() for scan in road_kept if len(scan))
    shares = (np.concatenate(kept).mean(), np.concatenate(road_kept).mean(), worst)
    return Table(
        f"Occlusion: {len(kept)} real scans",
        ["time a scan", "points in view kept", "road in view kept", "road kept in the worst scan"],
        [[f"{np.median(seconds) * 1e3:.1f} ms", *(f"{share:.2%}" for share in shares)]],
    )


def measure(root: Path) -> list[Table]:
    return [_on_real_roads(root), _against_ray_casts()]
