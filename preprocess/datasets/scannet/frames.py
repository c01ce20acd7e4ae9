"""ScanNet's cameras, and the frames that its SensReader exports to a scene's folder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from preprocess.arrays import Array, Float64
from preprocess.cache.inventory import names_in, read_raw
from preprocess.datasets.room_views import DepthSource, View, candidates, check_intrinsics, depth_values
from preprocess.errors import InputError
from preprocess.geometry.projection import Camera, is_rigid
from preprocess.images import image_size

_INTRINSICS = {"color": "intrinsic/intrinsic_color.txt", "depth": "intrinsic/intrinsic_depth.txt"}
_DEPTH_UNITS = 1000.0
_EXPORT_AGAIN = "Export the scene's frames again with ScanNet's SensReader"


def pixel_intrinsics(matrix: Array) -> Float64:
    """[3, 3] from ScanNet's [4, 4]."""
    return matrix[:3, :3].astype(np.float64)


def camera_at(camera_to_world: Float64, intrinsics: Float64, size: tuple[int, int]) -> Camera:
    turn = np.linalg.inv(camera_to_world[:3, :3])
    return Camera(intrinsics, np.column_stack([turn, -turn @ camera_to_world[:3, 3]]), size)


def exported_files(scene: Path, count: int) -> list[str]:
    """Paths from `scene` of the frames among which `count` are chosen, and of their intrinsics."""
    present = {f"{kind}/{name}" for kind in ("pose", "depth") for name in names_in(scene / kind)}
    images = [f"color/{name}" for name in names_in(scene / "color") if name.endswith((".jpg", ".png"))]
    # Frame numbers have no leading zeros.
    posed = sorted((image for image in images if _companions(image)[0] in present), key=len)
    files = []
    for image in candidates(posed, count):
        files += [image, *(file for file in _companions(image) if file in present)]
    for kind, name in _INTRINSICS.items():
        if any(file.startswith(kind) for file in files):
            if not (scene / name).exists():
                raise InputError(f"{scene / name} is missing. {_EXPORT_AGAIN}, or set dataset.images: false.")
            files.append(name)
    return files


def exported_views(scene: Path, files: Sequence[str]) -> list[View]:
    intrinsics = {
        kind: pixel_intrinsics(_read_matrix(scene / name))
        for kind, name in _INTRINSICS.items()
        if name in files
    }
    images = [file for file in files if file.startswith("color/")]
    size = image_size(read_raw(scene / images[0]), scene / images[0])
    check_intrinsics(intrinsics["color"], size, scene / images[0])
    views = []
    for image in images:
        pose_file, depth_file = _companions(image)
        pose, depth = _read_matrix(scene / pose_file), None
        if not is_rigid(pose):
            continue
        if depth_file in files:
            read = partial(_read_depth, scene / depth_file, intrinsics["depth"])
            depth = DepthSource(read, intrinsics["depth"], _DEPTH_UNITS)
        camera = camera_at(pose, intrinsics["color"], size)
        views.append(View(camera, str(scene / image), partial(read_raw, scene / image), depth))
    return views


def _companions(image: str) -> tuple[str, str]:
    """An image's pose and depth files."""
    stem = image.removeprefix("color/").rpartition(".")[0]
    return f"pose/{stem}.txt", f"depth/{stem}.png"


def _read_matrix(path: Path) -> Float64:
    # Exports made on Windows spell infinity -1.#INF.
    words = [b"nan" if b"#" in word else word for word in read_raw(path).split()]
    try:
        return np.array([float(word) for word in words]).reshape(4, 4)
    except ValueError:
        raise InputError(f"{path} is not a 4 x 4 matrix. {_EXPORT_AGAIN}.") from None


def _read_depth(path: Path, intrinsics: Float64) -> Array:
    return depth_values(read_raw(path), intrinsics, path)
