"""A ScanNet scene's two PLY meshes: one with colours, one with labels."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from preprocess.arrays import Array, Float32
from preprocess.errors import InputError


def read_vertices(content: bytes, path: Path) -> Float32:
    """[N, 9] x, y, z, colour in [0, 1] and normal."""
    mesh = _load(content, path)
    xyz, colours, faces = (mesh.get(name) for name in ("vertices", "vertex_colors", "faces"))
    if xyz is None or colours is None or faces is None or faces.shape[1:] != (3,) or not len(faces):
        raise InputError(f"{path} is not a coloured mesh of triangles. Download it again.")
    if faces.min() < 0 or faces.max() >= len(xyz):
        raise InputError(f"{path} has faces on vertices that it lacks. Download it again.")
    return np.hstack([xyz, colours[:, :3] / 255, _vertex_normals(xyz, faces)]).astype(np.float32)


def read_labels(content: bytes, path: Path) -> Array:
    """[N] NYU40 ids"""
    try:
        return np.ravel(_load(content, path)["metadata"]["_ply_raw"]["vertex"]["data"]["label"])
    except (KeyError, ValueError):
        raise InputError(f"{path} gives its vertices no `label`. Download it again.") from None


def _load(content: bytes, path: Path) -> dict[str, Any]:
    from trimesh.exchange.ply import load_ply

    try:
        return load_ply(io.BytesIO(content), fix_texture=False, skip_materials=True)
    except (ValueError, KeyError, IndexError, TypeError):
        raise InputError(f"{path} is not a whole PLY file. Download it again.") from None


def _vertex_normals(xyz: Array, faces: Array) -> Array:
    """The faces' normals, weighted by area; zero for a vertex on no face."""
    first, second, third = xyz.astype(np.float64)[faces.T]
    weighted = np.nan_to_num(np.cross(second - first, third - first), posinf=0, neginf=0)
    sums = np.column_stack([np.bincount(faces.ravel(), axis.repeat(3), len(xyz)) for axis in weighted.T])
    return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30)
