"""Tiny rooms in the formats of S3DIS, 2D-3D-S and ScanNet. Photos and depth are ray-cast."""

import json
import struct
import zlib

import cv2
import numpy as np

ROOM = np.array([[1.0, 2.0, 0.0], [3.4, 3.8, 1.6]])  # lowest and highest corner
TABLE = np.array([[2.6, 2.3, 0.0], [3.0, 2.9, 0.7]])
SIZE, DEPTH_SIZE = (96, 72), (64, 48)
S3DIS_UNALIGNED, S3DIS_ALIGNED = "Stanford3dDataset_v1.2", "Stanford3dDataset_v1.2_Aligned_Version"
SCANNET_SCENES = {
    "train": ["scene0000_00", "scene0001_00"],
    "val": ["scene0011_00"],
    "test": ["scene0707_00"],
}
NYU40 = {"wall": 1, "floor": 2, "table": 7, "ceiling": 22}


def colour_at(xyz):
    """uint8 RGB that tells where in the room a point is."""
    return np.round(255 * np.clip((xyz - ROOM[0]) / (ROOM[1] - ROOM[0]), 0, 1)).astype(np.uint8)


def surfaces(spacing=0.08, seed=0):
    """(class name, grid of points [rows, columns, 3], the normal that faces the air) for each face."""
    random = np.random.RandomState(seed)
    for box in (ROOM, TABLE):
        for axis, side in np.ndindex(3, 2):
            if box is TABLE and (axis, side) == (2, 0):
                continue
            across = [(axis + 1) % 3, (axis + 2) % 3]
            counts = np.ceil((box[1] - box[0])[across] / spacing).astype(int)
            cells = np.stack(np.indices(counts), axis=-1) + random.uniform(0.3, 0.7, (*counts, 2))
            grid = np.full((*counts, 3), box[side, axis])
            grid[..., across] = box[0, across] + cells / counts * (box[1] - box[0])[across]
            normal = np.eye(3)[axis] * (1 if (box is TABLE) == side else -1)
            name = "table" if box is TABLE else "wall" if axis < 2 else ("floor", "ceiling")[side]
            yield name, grid.round(3), normal


def cloud(spacing=0.08, seed=0):
    """Points [N, 3] and their true normals."""
    faces = [(grid.reshape(-1, 3), normal) for _, grid, normal in surfaces(spacing, seed)]
    normals = np.concatenate([np.broadcast_to(normal, xyz.shape) for xyz, normal in faces])
    return np.concatenate([xyz for xyz, _ in faces]).astype(np.float32), normals


def pose_towards(degrees, eye=(1.7, 2.9, 1.0)):
    """Camera to world, looking a little down."""
    forward = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), -0.3]) / np.hypot(1, 0.3)
    right = np.array([np.sin(np.radians(degrees)), -np.cos(np.radians(degrees)), 0])
    return np.vstack([np.column_stack([right, np.cross(forward, right), forward, eye]), [0, 0, 0, 1]])


POSES = [pose_towards(degrees) for degrees in (0, 90, 180, 270)]


def intrinsics(size):
    """A pixel's corner is at whole numbers."""
    return np.array([[0.6 * size[0], 0, size[0] / 2], [0, 0.6 * size[0], size[1] / 2], [0, 0, 1]])


def first_hit(eye, rays):
    """The multiple of each ray [..., 3] at which it meets the room or the table."""
    with np.errstate(divide="ignore", invalid="ignore"):
        walls, table = (np.stack([(corner - eye) / rays for corner in box]) for box in (ROOM, TABLE))
    enters, leaves = table.min(axis=0).max(axis=-1), table.max(axis=0).min(axis=-1)
    return np.where((enters > 0) & (enters < leaves), enters, walls.max(axis=0).min(axis=-1))


def render(pose, size):
    """RGB, and metres along the camera's axis."""
    pixels = np.dstack([*np.indices(size[::-1])[::-1] + 0.5, np.ones(size[::-1])])
    rays = pixels @ np.linalg.inv(intrinsics(size)).T @ pose[:3, :3].T
    depth = first_hit(pose[:3, 3], rays)
    return colour_at(pose[:3, 3] + rays * depth[..., None]), depth


def encoded(suffix, pixels):
    return cv2.imencode(suffix, pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_s3dis(root, *, images):
    """Area_N/office_1 for each area, under the version's folder: unaligned with images, aligned without."""
    for number in range(1, 7):
        area = root / (S3DIS_UNALIGNED if images else S3DIS_ALIGNED) / f"Area_{number}"
        write_s3dis_room(area / "office_1", seed=number)
        write_angles(area, {"office_1": 90 * (number % 4)})
        if images:
            for part in ("5a", "5b") if number == 5 else (number,):
                poses = {"5a": POSES[:2], "5b": POSES[2:]}.get(part, POSES)
                write_2d3ds(root / f"area_{part}", "office_1", poses)


def write_angles(area, angles):
    header = f"## Global alignment angle per disjoint space in {area.name} ##\n"
    header += "## Disjoint Space Name Global Alignment Angle ##\n"
    lines = "".join(f"{room} {angle}\n" for room, angle in angles.items())
    write(area / f"{area.name}_alignmentAngle.txt", header + lines)


def write_s3dis_room(folder, seed=0, *, turned=False):
    whole, names = "", []
    for name, grid, _ in surfaces(seed=seed):
        xyz = grid.reshape(-1, 3)
        colours = colour_at(xyz)
        if turned:
            xyz[:, :2] = ROOM[:, :2].sum(axis=0) - xyz[:, :2]
        text = "".join(
            "{:.3f} {:.3f} {:.3f} {:.0f} {:.0f} {:.0f}\n".format(*row) for row in np.c_[xyz, colours]
        )
        names.append(name)
        write(folder / "Annotations" / f"{name}_{names.count(name)}.txt", text)
        whole += text
    write(folder / f"{folder.name}.txt", whole)


def write_2d3ds(area, room, poses):
    for number, pose in enumerate(poses):
        colours, depth = render(pose, (SIZE[0], SIZE[0]))
        depth = np.round(depth * 512).astype(np.uint16)
        depth[:2] = 65535
        stored = pose.copy()
        if area.name == "area_5b":  # the cloud's (x, y) is this frame's (y - 4.10, 6.23 - x)
            stored[0], stored[1] = [0, 0, 0, 6.23] - pose[1], pose[0] + [0, 0, 0, 4.10]
        fields = {
            "camera_k_matrix": intrinsics((SIZE[0], SIZE[0])).tolist(),
            "camera_rt_matrix": np.linalg.inv(stored)[:3].tolist(),
        }
        stem = f"camera_{zlib.crc32(area.name.encode()):032x}_{room}_frame_{number}_domain"
        write(area / "data/rgb" / f"{stem}_rgb.png", encoded(".png", colours))
        write(area / "data/depth" / f"{stem}_depth.png", encoded(".png", depth))
        write(area / "data/pose" / f"{stem}_pose.json", json.dumps(fields))


def write_scannet(root, *, frames):
    """SCANNET_SCENES, each with four frames and one that lost tracking. `frames`: "sens" or "folders"."""
    poses = [POSES[0], np.full((4, 4), -np.inf), *POSES[1:]]
    for split, scenes in SCANNET_SCENES.items():
        for scene in scenes:
            folder = root / ("scans_test" if split == "test" else "scans") / scene
            write_meshes(folder, seed=int(scene[5:9]), labelled=split != "test")
            {"sens": write_sens, "folders": write_exported}[frames](folder, poses)


def write_meshes(folder, seed=0, *, labelled=True, nyu40=NYU40):
    points, labels, faces = [], [], []
    for name, grid, normal in surfaces(seed=seed):
        rows = len(labels) + np.arange(grid[..., 0].size).reshape(grid.shape[:2])
        a, b, c, d = (part.ravel() for part in (rows[:-1, :-1], rows[1:, :-1], rows[1:, 1:], rows[:-1, 1:]))
        faces.append(np.r_[np.c_[a, b, c], np.c_[a, c, d]][:, :: int(normal.sum())])
        points.append(grid.reshape(-1, 3))
        labels += [nyu40[name]] * rows.size
    xyz, faces = np.concatenate(points), np.concatenate(faces)
    triangles = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    triangles["count"], triangles["corners"] = 3, faces
    for suffix in (".ply", ".labels.ply") if labelled else (".ply",):
        properties = [
            "float x",
            "float y",
            "float z",
            "uchar red",
            "uchar green",
            "uchar blue",
            "uchar alpha",
        ]
        fields = [("xyz", "<f4", 3), ("rgb", "u1", 3), ("alpha", "u1")]
        columns = [xyz, colour_at(xyz), 255]
        if suffix == ".labels.ply":
            properties.append("ushort label")
            fields.append(("label", "<u2"))
            columns.append(labels)
        vertices = np.empty(len(xyz), fields)
        for field, column in zip(fields, columns, strict=True):
            vertices[field[0]] = column
        header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(xyz)}\n"
        header += "".join(f"property {name}\n" for name in properties)
        header += f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
        write(
            folder / f"{folder.name}_vh_clean_2{suffix}",
            header.encode() + vertices.tobytes() + triangles.tobytes(),
        )


def scannet_intrinsics(size):
    """[4, 4], with a pixel's middle at whole numbers."""
    matrix = np.eye(4)
    matrix[:3, :3] = intrinsics(size)
    return matrix


def scannet_frame(pose):
    """A JPEG, and depth in millimetres."""
    pose = pose if np.isfinite(pose).all() else POSES[0]
    return encoded(".jpg", render(pose, SIZE)[0]), np.round(render(pose, DEPTH_SIZE)[1] * 1000).astype("<u2")


def write_sens(folder, poses):
    sensor = b"StructureSensor"
    matrices = np.array(
        [scannet_intrinsics(SIZE), np.eye(4), scannet_intrinsics(DEPTH_SIZE), np.eye(4)], "<f4"
    )
    parts = [struct.pack("<IQ", 4, len(sensor)), sensor, matrices.tobytes(), struct.pack("<ii", 2, 1)]
    parts += [struct.pack("<IIII", *SIZE, *DEPTH_SIZE), struct.pack("<fQ", 1000, len(poses))]
    frames = {}
    for pose in poses:
        if (matrix := pose.astype("<f4").tobytes()) not in frames:
            colour, depth = scannet_frame(pose)
            packed = zlib.compress(depth.tobytes())
            frames[matrix] = struct.pack("<QQQQ", 0, 0, len(colour), len(packed)) + colour + packed
        parts += [matrix, frames[matrix]]
    parts.append(struct.pack("<Q", 0))  # no IMU measurements
    write(folder / f"{folder.name}.sens", b"".join(parts))


def write_exported(folder, poses):
    def text(matrix):
        return "".join(" ".join(f"{value:f}" for value in row) + "\n" for row in matrix)

    write(folder / "intrinsic/intrinsic_color.txt", text(scannet_intrinsics(SIZE)))
    write(folder / "intrinsic/intrinsic_depth.txt", text(scannet_intrinsics(DEPTH_SIZE)))
    for number, pose in enumerate(poses):
        colour, depth = scannet_frame(pose)
        write(folder / f"color/{number}.jpg", colour)
        write(folder / f"depth/{number}.png", encoded(".png", depth))
        write(folder / f"pose/{number}.txt", text(pose))
