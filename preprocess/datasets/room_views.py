"""Choosing the few photos of a room that show the most of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from preprocess.arrays import Array, Bool, Float32, Float64
from preprocess.cache.inventory import check_unchanged, file_digest
from preprocess.cache.keys import key_of
from preprocess.capture import DepthFile, Photo
from preprocess.datasets.base import DatasetSettings
from preprocess.errors import InputError
from preprocess.geometry.projection import Camera, project
from preprocess.geometry.room_visibility import DepthMap, visible_by_depth, visible_in_room
from preprocess.geometry.voxels import voxelize
from preprocess.images import decode_depth, encode_depth, image_size

WITHOUT_CAMERA = "set model.camera: false"
_CANDIDATES = 128  # bounds the time spent on a room, however many frames it has
_CELL = 0.05  # metres; coverage is counted in cubes of this size
_OFF_CENTRE = 0.1  # share of an image's side by which its principal point may miss the middle


@dataclass(frozen=True)
class DepthSource:
    read: Callable[[], Array]  # uint16 [height, width]; 0 is no measurement
    intrinsics: Float64  # [3, 3]
    units_per_metre: float


@dataclass(frozen=True)
class View:
    """A posed frame whose pixels have not been read yet."""

    camera: Camera
    source: str  # of the image, for messages
    read: Callable[[], bytes]
    depth: DepthSource | None


def photo_count(settings: DatasetSettings, *, needs_images: bool = False) -> int:
    """How many photos a room may keep."""
    if needs_images and not settings.images:
        raise InputError(f"The model needs images. Set dataset.images: true, or {WITHOUT_CAMERA}.")
    return settings.images_per_room if settings.images else 0


def candidates[Item](frames: Sequence[Item], count: int) -> list[Item]:
    """The frames among which `count` are chosen, evenly spaced."""
    kept = min(len(frames), max(_CANDIDATES, 2 * count))
    return [frames[place * len(frames) // kept] for place in range(kept)]


def choose_photos(xyz: Float32, views: Sequence[View], count: int) -> tuple[Photo, ...]:
    """Up to `count` photos, each adding the most surface to those before it. Ties go to the earlier view.

    Once nothing new is to be seen, a second round covers the room again with the views that are left.
    """
    if not views:
        return ()
    surface = voxelize(xyz[np.isfinite(xyz).all(axis=1)], _CELL, 1).levels[0].centroids
    seen = np.stack([_seen(surface, view) for view in views])
    covered = np.zeros(len(surface), np.bool_)
    chosen: list[View] = []
    while len(chosen) < count and seen.any():
        gains = np.count_nonzero(seen & ~covered, axis=1)
        if not gains.any():
            covered[:] = False
            continue
        best = int(gains.argmax())
        chosen.append(views[best])
        covered |= seen[best]
        seen[best] = False
    return tuple(map(_photo, chosen))


def check_intrinsics(intrinsics: Float64, size: tuple[int, int], source: object) -> None:
    """Images that were resized without their intrinsics would be projected wrongly."""
    centred = np.abs(intrinsics[:2, 2] - np.divide(size, 2)) <= np.multiply(size, _OFF_CENTRE)
    if not (np.isfinite(intrinsics).all() and centred.all() and (np.diag(intrinsics) > 0).all()):
        raise InputError(
            f"{source} has {size[0]} x {size[1]} pixels, which does not fit its intrinsics "
            f"{intrinsics[:2].round(1).tolist()}. Restore the images and the calibration as they came."
        )


def depth_values(encoded: bytes, intrinsics: Float64, source: object) -> Array:
    try:
        depth = decode_depth(encoded)
    except ValueError:
        raise InputError(f"{source} is not a whole 16-bit depth image. Download it again.") from None
    check_intrinsics(intrinsics, (depth.shape[1], depth.shape[0]), source)
    return depth


def joint_digest(files: Iterable[tuple[str, str]], digests: Mapping[tuple[str, str], str]) -> str:
    """One digest for a room's hundreds of frame files, which would otherwise swell the plan."""
    return key_of({name: digests[folder, name] for folder, name in files})


def check_joint_digest(folder: Path, names: Iterable[str], listed: str) -> None:
    digests = {("", name): file_digest(folder / name) for name in names}
    check_unchanged(folder, joint_digest(digests, digests), listed)


def _seen(surface: Float32, view: View) -> Bool:
    projection = project(surface, view.camera)
    if depth := view.depth:
        metres = (depth.read() / depth.units_per_metre).astype(np.float32)
        visible = visible_by_depth(projection, DepthMap(metres, depth.intrinsics))
    else:
        visible = visible_in_room(projection, view.camera)
    seen = np.zeros(len(surface), np.bool_)
    seen[projection.points[visible]] = True
    return seen


def _photo(view: View) -> Photo:
    encoded, depth = view.read(), view.depth
    size, expected = image_size(encoded, view.source), view.camera.size
    if size != expected:
        raise InputError(
            f"{view.source} has {size} pixels, but its camera has {expected}. Download it again."
        )
    kept = DepthFile(encode_depth(depth.read()), depth.intrinsics, depth.units_per_metre) if depth else None
    return Photo(view.camera, encoded, kept)
