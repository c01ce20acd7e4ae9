from dataclasses import replace

import numpy as np
import pytest

from benchmarks.occlusion import (
    CAMERA_POSITIONS,
    HELD_OUT_SEEDS,
    SENSORS,
    ray_cast_views,
    real_scans,
    rejected_and_kept,
)
from preprocess.datasets.demo.rig import forward_camera
from preprocess.datasets.demo.shapes import turn_about_z
from preprocess.geometry.occlusion import visible_points
from preprocess.geometry.projection import project


def beams():
    azimuth, elevation = np.radians(np.mgrid[-40:40:0.3, -20:5:1.0]).reshape(2, -1)
    level = np.cos(elevation)
    return np.column_stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)])


def board_before_wall():
    """A board across |y| < 0.5 at x = 5, and a wall at x = 20."""
    to_unit_x = beams() / beams()[:, :1]
    return to_unit_x * np.where(np.abs(5 * to_unit_x[:, 1:2]) < 0.5, 5, 20)


def camera_at(*position):
    return forward_camera((800, 400), 90, position)


def hidden_rows(xyz, camera):
    projection = project(xyz, camera)
    return projection.points[~visible_points(projection, camera)]


# Each sensor with its own rig, then the two pairings with the least margin; the benchmark runs them all.
@pytest.mark.parametrize(
    ("sensors", "position"),
    [
        ("demo", "kitti"),
        ("kitti", "kitti"),
        ("nuscenes", "nuscenes"),
        ("nuscenes", "kitti"),
        ("nuscenes", "above"),
    ],
)
def test_agrees_with_ray_cast_truth(sensors, position):
    streets = HELD_OUT_SEEDS[:8] if sensors == "kitti" else HELD_OUT_SEEDS
    views = list(ray_cast_views(SENSORS[sensors], CAMERA_POSITIONS[position], streets))
    rejected, kept = rejected_and_kept(views)
    assert rejected >= 0.90
    assert kept >= 0.97


def test_keeps_the_road_of_real_scans(kitti_root):
    kept = []
    for xyz, camera, road in real_scans(kitti_root):
        projection = project(xyz, camera)
        kept.append(visible_points(projection, camera)[road[projection.points]].mean())
    assert min(kept) >= 0.97


def test_a_board_hides_the_wall_behind_it():
    xyz = board_before_wall()
    hidden = np.isin(np.arange(len(xyz)), hidden_rows(xyz, camera_at(0, 0.5, 0)))
    # From y = 0.5 the board's right edge lines up with y = -3.5 on the wall; the LiDAR's shadow ends at -2.
    wall, y = xyz[:, 0] > 10, xyz[:, 1]
    assert hidden[wall & (y > -3.4) & (y < 0)].all()
    assert not hidden[~wall | (y < -3.7) | (y > 0)].any()


@pytest.mark.parametrize("position", [(0.3, 0, -0.1), (0.8, 0, -0.8), (0, 0.5, 0.3)])
def test_grazing_ground_is_visible(position):
    down = beams()[beams()[:, 2] < -0.01]
    # A return in a corner of the image has no neighbours to take a plane from.
    assert len(hidden_rows(down * -1.7 / down[:, 2:], camera_at(*position))) < 0.001 * len(down)


def test_a_camera_at_the_lidar_sees_everything():
    assert len(hidden_rows(board_before_wall(), camera_at(0, 0, 0))) == 0


@pytest.mark.parametrize("heading", [np.pi / 2, np.pi])
def test_side_and_rear_cameras_work_alike(heading):
    xyz, camera, turn = board_before_wall(), camera_at(0, 0.5, 0), turn_about_z(heading)
    pose = np.column_stack([camera.cloud_to_camera[:, :3] @ turn.T, camera.cloud_to_camera[:, 3]])
    turned = hidden_rows(xyz @ turn.T, replace(camera, cloud_to_camera=pose))
    np.testing.assert_array_equal(turned, hidden_rows(xyz, camera))


def test_point_order_does_not_matter(kitti_root):
    xyz, camera, _ = next(real_scans(kitti_root))
    order = np.random.default_rng(0).permutation(len(xyz))
    np.testing.assert_array_equal(np.sort(order[hidden_rows(xyz[order], camera)]), hidden_rows(xyz, camera))


@pytest.mark.parametrize("copies", [0, 1, 2, 100])
def test_a_lone_point_is_visible(copies):
    camera = camera_at(0.3, 0, -0.1)
    visible = visible_points(project(np.tile([5.0, 0, 0], (copies, 1)), camera), camera)
    assert visible.dtype == np.bool_
    assert visible.tolist() == [True] * copies
