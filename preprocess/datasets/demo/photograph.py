"""A camera image under a random sun, with shadows, mottled surfaces and sensor noise."""

import numpy as np

from preprocess.arrays import Float64, UInt8
from preprocess.datasets.demo.scene import Scene
from preprocess.geometry.projection import Camera

_HORIZON_COLOUR = np.array([0.8, 0.86, 0.92])
_ZENITH_COLOUR = np.array([0.25, 0.45, 0.85])
_MOTTLE_CELLS_PER_METRE = 3
_SENSOR_NOISE = 0.012


def photograph(scene: Scene, camera: Camera, lidar_pose: Float64, rng: np.random.Generator) -> UInt8:
    """[height, width, 3] RGB."""
    origin, directions = _pixel_rays(camera, lidar_pose)
    hits = scene.cast(origin, directions)
    solid = np.isfinite(hits.distances)
    normals = hits.normals[solid].astype(np.float64)
    normals *= -np.sign(np.einsum("ij,ij->i", normals, directions[solid]))[:, None]
    # Lifted off the surface, which would otherwise shadow itself.
    positions = origin + directions[solid] * hits.distances[solid, None] + 0.01 * normals
    brightness = _light(scene, positions, normals, rng) * _mottle(positions)

    colours = _HORIZON_COLOUR + (_ZENITH_COLOUR - _HORIZON_COLOUR) * np.maximum(directions[:, 2:], 0)
    colours[solid] = scene.colours[hits.solids[solid]] * brightness[:, None]
    exposure = rng.uniform(0.85, 1.15) * rng.uniform(0.95, 1.05, 3)
    colours = colours * exposure + rng.normal(0, _SENSOR_NOISE, (len(colours), 1))
    return (colours.clip(0, 1) * 255).round().astype(np.uint8).reshape(*camera.size[::-1], 3)


def _pixel_rays(camera: Camera, lidar_pose: Float64) -> tuple[Float64, Float64]:
    """The camera's centre and a direction through the middle of each pixel, in the street's frame."""
    camera_pose = lidar_pose @ np.linalg.inv(np.vstack([camera.cloud_to_camera, (0, 0, 0, 1)]))
    width, height = camera.size
    v, u = np.mgrid[:height, :width].reshape(2, -1) + 0.5
    pixel_to_street = camera_pose[:3, :3] @ np.linalg.inv(camera.intrinsics)
    return camera_pose[:3, 3], np.column_stack([u, v, np.ones_like(u)]) @ pixel_to_street.T


def _light(scene: Scene, positions: Float64, normals: Float64, rng: np.random.Generator) -> Float64:
    sun = np.append(rng.uniform(-1, 1, 2), 1)
    sun /= np.linalg.norm(sun)
    sunlit = np.isinf(scene.cast(positions, sun).distances)
    skylight = 0.68 + 0.1 * normals[:, 2] + 0.06 * normals[:, 0]
    return skylight + rng.uniform(0.1, 0.45) * sunlit * np.maximum(normals @ sun, 0)


def _mottle(positions: Float64) -> Float64:
    """A brightness near 1 that is fixed to the surface."""
    cells = np.floor(positions * _MOTTLE_CELLS_PER_METRE)
    return 0.93 + 0.14 * ((cells @ (12.9898, 78.233, 37.719)) ** 2 % 1)
