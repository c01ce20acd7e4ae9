"""A user's images as pinhole photos."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from preprocess.arrays import UInt8
from preprocess.cache.inventory import read_raw
from preprocess.capture import Photo
from preprocess.errors import InputError
from preprocess.formats.calibration import Calibration, checked_calibration, parse_calibration
from preprocess.formats.companions import Tree, calibration_files
from preprocess.formats.kitti_calibration import parse_camera
from preprocess.geometry.projection import Camera
from preprocess.images import checked_image, encode_image

_OFF_CENTRE = 0.2  # share of a side; an image that was halved or doubled misses by at least 0.25


def read_photo(image_path: Path, calibration_path: Path) -> Photo:
    """The calibration is KITTI's if it ends in .txt, and otherwise our YAML or JSON."""
    encoded, calibration = read_raw(image_path), read_calibration(calibration_path)
    return _photo(checked_image(encoded, image_path), calibration, image_path, encoded)


def make_photo(
    rgb: UInt8, intrinsics: ArrayLike, cloud_to_camera: ArrayLike, distortion: ArrayLike | None = None
) -> Photo:
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
        raise InputError(f"The image is {rgb.dtype} {rgb.shape}. Give uint8 RGB of shape (height, width, 3).")
    return _photo(
        rgb, checked_calibration("The camera", intrinsics, cloud_to_camera, distortion), "The image"
    )


def find_photos(cloud_path: Path, tree: Tree | None = None) -> list[Photo]:
    """The photos that go with a cloud. Several clouds share a `tree`, so that each folder is listed once."""
    return [read_photo(*files) for files in (tree or Tree()).cameras(cloud_path.absolute())]


def read_calibration(path: Path) -> Calibration:
    if path.suffix.lower() != ".txt":
        return parse_calibration(read_raw(path), path)
    camera = parse_camera(b"\n".join(map(read_raw, calibration_files(path))), path, (1, 1))
    return Calibration(camera.intrinsics, camera.cloud_to_camera, None, None)


def _photo(rgb: UInt8, calibration: Calibration, source: object, encoded: bytes | None = None) -> Photo:
    size, intrinsics, lens = (rgb.shape[1], rgb.shape[0]), calibration.intrinsics, calibration.distortion
    centred = (np.abs(intrinsics[:2, 2] / size - 0.5) <= _OFF_CENTRE).all()
    if not (size == calibration.size if calibration.size else centred):
        raise InputError(
            f"{source} has {size[0]} x {size[1]} pixels, which does not fit its calibration. Use the "
            "image at its calibrated size. If the principal point is far off centre, give `size`."
        )
    if lens is not None:
        # Alpha 0 leaves no empty border for points to fall on.
        pinhole = np.asarray(cv2.getOptimalNewCameraMatrix(intrinsics, lens, size, 0)[0], np.float64)
        rgb = np.asarray(cv2.undistort(rgb, intrinsics, lens, None, pinhole), np.uint8)
        intrinsics, encoded = pinhole, None
    if encoded is None:
        encoded = encode_image(rgb, ".png")
    return Photo(Camera(intrinsics, calibration.cloud_to_camera, size), encoded)
