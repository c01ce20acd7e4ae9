"""Triangle meshes of simple solids, in metres with z up."""

from dataclasses import dataclass

import numpy as np

from preprocess.arrays import Float64, Int64

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Mesh:
    vertices: Float64  # [V, 3]
    triangles: Int64  # [T, 3]

    def placed(self, x: float, y: float, z: float, heading: float = 0.0) -> "Mesh":
        return Mesh(self.vertices @ turn_about_z(heading).T + (x, y, z), self.triangles)


def turn_about_z(angle: float) -> Float64:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def box(size: Vector, taper: float = 1.0) -> Mesh:
    """Stands on the origin; the top is `taper` times as long and wide as the base."""
    base = np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]]) / 2
    return _loft(np.stack([base, base * taper + (0, 0, 1)]) * size)


def cylinder(radius: float, height: float) -> Mesh:
    """Stands on the origin."""
    base = _circle(10) * radius
    return _loft(np.stack([base, base + np.array([0, 0, height])]))


def ellipsoid(radii: Vector, roughness: float, rng: np.random.Generator) -> Mesh:
    """Centred on the origin; each vertex moves in or out by up to `roughness` of its radius."""
    latitudes = np.linspace(-1.3, 1.3, 6)
    rings = np.stack([_circle(10) * np.cos(angle) + (0, 0, np.sin(angle)) for angle in latitudes])
    return _loft(rings * radii * rng.uniform(1 - roughness, 1 + roughness, (*rings.shape[:2], 1)))


def _circle(corners: int) -> Float64:
    angles = np.arange(corners) * 2 * np.pi / corners
    return np.column_stack([np.cos(angles), np.sin(angles), np.zeros(corners)])


def _loft(rings: Float64) -> Mesh:
    """Joins rings [R, corners, 3] one to the next and caps both ends."""
    index = np.arange(rings.shape[0] * rings.shape[1]).reshape(rings.shape[:2])
    following = np.roll(index, -1, axis=1)
    caps = index[[0, -1]]
    faces = [
        (index[:-1], following[:-1], following[1:]),
        (index[:-1], following[1:], index[1:]),
        (np.broadcast_to(caps[:, :1], caps[:, 2:].shape), caps[:, 1:-1], caps[:, 2:]),
    ]
    triangles = np.concatenate([np.stack(corners, axis=-1).reshape(-1, 3) for corners in faces])
    return Mesh(rings.reshape(-1, 3), triangles)
