import numpy as np
import pytest

from preprocess.geometry.projection import Camera, project
from preprocess.geometry.room_visibility import DepthMap, visible_by_depth, visible_in_room
from preprocess.images import decode_depth, encode_depth
from tests.datasets.writers import rooms

POSE = rooms.pose_towards(-10, eye=(1.3, 2.8, 0.9))
CAMERA = Camera(rooms.intrinsics((640, 480)), np.linalg.inv(POSE)[:3], (640, 480))


def truly_visible(xyz, pose=POSE):
    return rooms.first_hit(pose[:3, 3], xyz - pose[:3, 3]) > 0.999


@pytest.mark.parametrize("spacing", [0.01, 0.025, 0.05])
def test_the_cloud_hides_what_rays_do(spacing):
    random, (xyz, _) = np.random.RandomState(0), rooms.cloud(spacing)
    noisy = xyz + random.normal(0, 0.003, xyz.shape).astype(np.float32)
    projection = project(noisy, CAMERA)
    visible, truth = visible_in_room(projection, CAMERA), truly_visible(xyz[projection.points])
    assert visible[truth].mean() > 0.97 and visible[~truth].mean() < 0.1
    order = random.permutation(len(xyz))
    shuffled = project(noisy[order], CAMERA)
    assert set(order[shuffled.points[visible_in_room(shuffled, CAMERA)]]) == set(projection.points[visible])


def test_a_grazing_floor_is_kept():
    xyz, pose = rooms.cloud(0.02)[0], rooms.pose_towards(0, eye=(1.1, 3.3, 0.1))
    floor = xyz[xyz[:, 2] == 0]
    floor += np.random.RandomState(0).normal(0, 0.003, floor.shape).astype(np.float32)
    camera = Camera(CAMERA.intrinsics, np.linalg.inv(pose)[:3], CAMERA.size)
    assert visible_in_room(project(floor, camera), camera).mean() > 0.97


def test_depth_of_another_size_hides_what_rays_do():
    xyz, size = rooms.cloud(0.03)[0], (320, 240)
    projection, metres = project(xyz, CAMERA), rooms.render(POSE, size)[1].astype(np.float32)
    visible = visible_by_depth(projection, DepthMap(metres, rooms.intrinsics(size)))
    truth = truly_visible(xyz[projection.points])
    assert visible[truth].mean() > 0.99 and visible[~truth].mean() < 0.1
    assert not visible_by_depth(projection, DepthMap(0 * metres, rooms.intrinsics(size))).any()


def test_nothing_in_view():
    projection = project(np.zeros((0, 3), np.float32), CAMERA)
    assert visible_in_room(projection, CAMERA).shape == (0,)
    assert visible_by_depth(projection, DepthMap(np.ones((2, 2), np.float32), np.eye(3))).shape == (0,)


def test_depth_keeps_all_sixteen_bits_and_refuses_eight():
    depth = np.array([[0, 1, 256, 65535]], np.uint16)
    np.testing.assert_array_equal(decode_depth(encode_depth(depth)), depth)
    with pytest.raises(ValueError, match="16-bit"):
        decode_depth(rooms.encoded(".png", depth.astype(np.uint8)))
