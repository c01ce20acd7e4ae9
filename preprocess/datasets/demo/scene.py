"""Casts rays at solids with Open3D."""

from dataclasses import dataclass

import numpy as np
import open3d

from preprocess.arrays import Float32, Float64, Int64
from preprocess.datasets.demo.street import Solid


@dataclass(frozen=True)
class Hits:
    distances: Float32  # [N] in lengths of the ray's direction; infinite for a miss
    solids: Int64  # [N] arbitrary for a miss
    normals: Float32  # [N, 3] unit, to either side of the surface


class Scene:
    def __init__(self, solids: list[Solid]) -> None:
        self.labels = np.array([solid.label | solid.instance << 16 for solid in solids], np.uint32)
        self.remissions = np.array([solid.material.remission for solid in solids], np.float32)
        self.colours = np.array([solid.material.colour for solid in solids], np.float32)
        meshes = [solid.mesh for solid in solids]
        starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]])
        vertices = np.concatenate([mesh.vertices for mesh in meshes])
        triangles = np.concatenate(
            [mesh.triangles + start for mesh, start in zip(meshes, starts, strict=True)]
        )
        self._solid_of_triangle = np.repeat(np.arange(len(meshes)), [len(mesh.triangles) for mesh in meshes])
        # One thread: the workflow decides how many cores a job gets.
        self._raycaster = open3d.t.geometry.RaycastingScene(nthreads=1)
        self._raycaster.add_triangles(
            open3d.core.Tensor.from_numpy(vertices.astype(np.float32)),
            open3d.core.Tensor.from_numpy(triangles.astype(np.uint32)),
        )

    def cast(self, origins: Float64, directions: Float64) -> Hits:
        """`origins` and `directions` broadcast to [N, 3], in the street's frame."""
        rays = np.concatenate(np.broadcast_arrays(origins, directions), axis=1, dtype=np.float32)
        found = self._raycaster.cast_rays(open3d.core.Tensor.from_numpy(rays), nthreads=1)
        solids = self._solid_of_triangle.take(
            np.asarray(found["primitive_ids"].numpy(), np.int64), mode="clip"
        )
        return Hits(found["t_hit"].numpy(), solids, found["primitive_normals"].numpy())
