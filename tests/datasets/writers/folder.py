"""A user's folder: small yards in map coordinates, with ground (0), a car (7) and a tree (42)."""

import json

import cv2
import laspy
import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

FAR = np.array([500_000.0, 5_400_000.0, 300.0])
NAMES = ("x", "y", "z", "intensity", "label")
INTRINSICS = [[40, 0, 32], [0, 40, 24], [0, 0, 1]]


def yard(seed, count=1500, origin=FAR):
    """[N, 5], in the order of NAMES."""
    random = np.random.default_rng(seed)
    ground = random.uniform([-4, -4, 0], [4, 4, 0.02], (count // 2, 3))
    car = random.uniform([-1, -0.5, 0.3], [1, 0.5, 1], (count // 4, 3))
    car[:, :2] += random.uniform(-3, 3, 2)
    tree = random.normal([*random.uniform(-3, 3, 2), 3], 0.4, (count // 4, 3))
    xyz = np.vstack([ground, car, tree]).round(3) + origin
    ids = np.repeat([0, 7, 42], [len(ground), len(car), len(tree)])
    return random.permutation(np.column_stack([xyz, random.integers(0, 256, len(xyz)), ids]))


def write_cloud(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    records = unstructured_to_structured(table, np.dtype({"names": NAMES, "formats": ["f8"] * 4 + ["u1"]}))
    suffix, count = path.suffix.lower(), len(table)
    if suffix == ".npy":
        with path.open("wb") as file:
            np.save(file, records)
    elif suffix in (".las", ".laz"):
        header = laspy.LasHeader(point_format=6, version="1.4")
        header.offsets, header.scales = table[0, :3].round(), np.full(3, 0.001)
        cloud = laspy.LasData(header)
        cloud.xyz, cloud.intensity, cloud.classification = table[:, :3], table[:, 3], records["label"]
        cloud.write(path)
    elif suffix == ".ply":
        properties = "".join(f"property double {name}\n" for name in NAMES[:4]) + "property uchar label\n"
        header = f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n{properties}end_header\n"
        path.write_bytes(header.encode() + records.tobytes())
    elif suffix == ".pcd":
        header = (
            f"VERSION 0.7\nFIELDS {' '.join(NAMES)}\nSIZE 8 8 8 8 1\nTYPE F F F F U\nCOUNT 1 1 1 1 1\n"
            f"WIDTH {count}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA binary\n"
        )
        path.write_bytes(header.encode() + records.tobytes())
    else:
        np.savetxt(path, records, "%.3f,%.3f,%.3f,%d,%d", header=",".join(NAMES), comments="")
    return path


def write_image(path):
    cv2.imwrite(str(path), np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))


def write_calibration(path, **more):
    """A camera that looks down on the yard."""
    turn = np.diag([1.0, -1, -1])
    pose = np.column_stack([turn, -turn @ np.add(FAR, [0, 0, 10])])
    path.write_text(json.dumps({"intrinsics": INTRINSICS, "cloud_to_camera": pose.tolist(), **more}))


def write_folder(root, count=1500):
    for number, suffix in enumerate((".ply", ".las", ".csv", ".npy", ".pcd", ".laz")):
        write_cloud(root / f"yard{number}{suffix}", yard(number, count))
