"""A user's folder of objects: made-up cubes, spheres, rods and planks."""

import laspy
import numpy as np
from scipy.spatial.transform import Rotation

_SIDES = {"cube": (1, 1, 1), "rod": (0.2, 0.2, 2), "plank": (2, 0.1, 0.6), "sphere": (1, 1, 1)}


def solid(name, random, count=200):
    """[count, 3] on its surface."""
    xyz = random.standard_normal((count, 3))
    xyz /= np.linalg.norm(xyz, ord=2 if name == "sphere" else np.inf, axis=1, keepdims=True)
    return xyz * _SIDES[name] * random.uniform(0.95, 1.05, 3)


def tumbled(xyz, random):
    return Rotation.random(random_state=random).apply(xyz)


def write_object(path, xyz, labels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {"x": xyz[:, 0], "y": xyz[:, 1], "z": xyz[:, 2]}
    columns |= {} if labels is None else {"label": np.broadcast_to(labels, len(xyz))}
    table = np.column_stack(list(columns.values()))
    if path.suffix == ".ply":  # a mesh, whose faces are not read
        vertices = f"element vertex {len(xyz)}\n" + "".join(f"property double {name}\n" for name in columns)
        faces = "element face 1\nproperty list uchar uchar vertex_indices\n"
        header = f"ply\nformat binary_little_endian 1.0\n{vertices}{faces}end_header\n"
        path.write_bytes(header.encode() + table.tobytes() + bytes([3, 0, 1, 2]))
    elif path.suffix == ".las":
        header = laspy.LasHeader(point_format=6, version="1.4")
        header.offsets, header.scales = xyz[0].round(), np.full(3, 0.001)
        cloud = laspy.LasData(header)
        cloud.xyz = xyz
        cloud.write(path)
    else:
        np.savetxt(path, table, "%.4f", ",", header=",".join(columns), comments="")


def write_solids(root, names=("cube", "rod"), count=4, place="{name}/{n}.ply", change=None, seed=0):
    random = np.random.default_rng(seed)
    for name in names:
        for n in range(count):
            xyz = solid(name, random)
            write_object(root / place.format(name=name, n=n), change(xyz, random) if change else xyz)
