"""The posed images of 2D-3D-S (Armeni et al., 2017), which show the rooms of S3DIS."""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from preprocess.arrays import Array, Float32, Float64
from preprocess.cache.inventory import names_in, read_raw
from preprocess.datasets.room_views import DepthSource, View, candidates, check_intrinsics, depth_values
from preprocess.datasets.s3dis.room import turn_about_middle
from preprocess.errors import InputError
from preprocess.geometry.projection import Camera, is_rigid
from preprocess.images import image_size

_IMAGE = re.compile(r"camera_[^_]+_(?P<room>.+)_frame_\d+_domain_rgb\.png")
_DEPTH_UNITS, _NO_DEPTH = 512.0, 65535
# Area 5 was captured in two parts, and the second has a frame of its own.
_AREA_5B_TO_CLOUD = np.array([[0.0, 1, 0, -4.097], [-1, 0, 0, 6.226], [0, 0, 1, 0], [0, 0, 0, 1]])
_STORED_TURNED = ("Area_2/hallway_11", "Area_5/hallway_6")


def image_folders(area: str) -> list[str]:
    return [f"{area.lower()}{part}/data" for part in (("a", "b") if area == "Area_5" else ("",))]


class AreaImages:
    """The images of an area that have a pose, as they are on the disk now. Paths start at the root."""

    def __init__(self, root: Path, area: str) -> None:
        self._rooms: dict[str, list[list[str]]] = {}
        self.lacking = []  # folders without a posed image
        for folder in image_folders(area):
            kinds = ("pose", "depth")
            present = {f"{folder}/{kind}/{name}" for kind in kinds for name in names_in(root / folder / kind)}
            posed = False
            for name in names_in(root / folder / "rgb"):
                image = f"{folder}/rgb/{name}"
                pose, depth = _companions(image)
                if (match := _IMAGE.fullmatch(name)) and pose in present:
                    posed = True
                    files = [image, pose, depth] if depth in present else [image, pose]
                    self._rooms.setdefault(match["room"], []).append(files)
            if not posed:
                self.lacking.append(folder)

    def files(self, room: str, count: int) -> list[str]:
        """Of the frames among which `count` are chosen."""
        return [file for files in candidates(self._rooms.get(room, []), count) for file in files]


def cloud_to_building(room_id: str, xyz: Float32) -> Float64:
    """[4, 4] from a room of the unaligned version, as stored, to where it was photographed."""
    return turn_about_middle(xyz, 180) if room_id in _STORED_TURNED else np.eye(4)


def read_views(root: Path, files: Sequence[str], to_building: Float64) -> list[View]:
    views, size = [], None
    for image in (file for file in files if file.endswith("rgb.png")):
        pose_file, depth_file = _companions(image)
        intrinsics, pose = _read_pose(root / pose_file)
        if not is_rigid(pose):
            continue
        if image.startswith("area_5b/"):
            pose = pose @ np.linalg.inv(_AREA_5B_TO_CLOUD)
        size = size or image_size(read_raw(root / image), root / image)
        check_intrinsics(intrinsics, size, root / image)
        depth = DepthSource(partial(_read_depth, root / depth_file, intrinsics), intrinsics, _DEPTH_UNITS)
        camera = Camera(intrinsics, pose @ to_building, size)
        read = partial(read_raw, root / image)
        views.append(View(camera, str(root / image), read, depth if depth_file in files else None))
    return views


def _companions(image: str) -> tuple[str, str]:
    """An image's pose and depth files."""
    folder, _, stem = image.removesuffix("rgb.png").partition("/rgb/")
    return f"{folder}/pose/{stem}pose.json", f"{folder}/depth/{stem}depth.png"


def _read_pose(path: Path) -> tuple[Float64, Float64]:
    try:
        fields = json.loads(read_raw(path))
        intrinsics = np.array(fields["camera_k_matrix"], np.float64).reshape(3, 3)
        return intrinsics, np.array(fields["camera_rt_matrix"], np.float64).reshape(3, 4)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} lacks camera_k_matrix or camera_rt_matrix. Download it again.") from None


def _read_depth(path: Path, intrinsics: Float64) -> Array:
    depth = depth_values(read_raw(path), intrinsics, path)
    depth[depth == _NO_DEPTH] = 0
    return depth
