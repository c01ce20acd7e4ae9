"""Our own calibration file, in YAML or JSON, and the checks that any calibration must pass."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from preprocess.arrays import Float64
from preprocess.errors import InputError
from preprocess.geometry.projection import is_rigid
from preprocess.yaml_text import parse_yaml

_REQUIRED, _OPTIONAL = ("intrinsics", "cloud_to_camera"), ("distortion", "size")


@dataclass(frozen=True)
class Calibration:
    intrinsics: Float64  # [3, 3]
    cloud_to_camera: Float64  # [3, 4]
    distortion: Float64 | None  # OpenCV's k1, k2, p1, p2[, k3[, ...]]; None for a pinhole
    size: tuple[int, ...] | None  # width and height of the images that it was made for


def parse_calibration(content: bytes, path: Path) -> Calibration:
    try:
        # YAML reads JSON too, but for its tabs.
        values = parse_yaml(content.decode("utf-8-sig").expandtabs(2))
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is neither YAML nor JSON. Mend it: {error}") from None
    if not isinstance(values, dict) or not set(_REQUIRED) <= set(values) <= {*_REQUIRED, *_OPTIONAL}:
        found = ", ".join(map(str, values)) if isinstance(values, dict) else "none"
        raise InputError(
            f"{path} has the keys: {found}. Give {' and '.join(_REQUIRED)}, "
            f"and optionally {' and '.join(_OPTIONAL)}."
        )
    return checked_calibration(path, **values)


def checked_calibration(
    source: object,
    intrinsics: object,
    cloud_to_camera: object,
    distortion: object = None,
    size: object = None,
) -> Calibration:
    matrix = _numbers(intrinsics, (9,), "intrinsics", source).reshape(3, 3)
    if np.tril(matrix, -1).any() or matrix[2, 2] != 1 or not (np.diag(matrix) > 0).all():
        raise InputError(f"{source}: write intrinsics as [[fx, 0, cx], [0, fy, cy], [0, 0, 1]].")
    pose = _numbers(cloud_to_camera, (12, 16), "cloud_to_camera", source).reshape(-1, 4)
    if not is_rigid(pose) or not np.allclose(pose[3:], [0, 0, 0, 1]):
        raise InputError(
            f"{source}: cloud_to_camera is not a rotation and a translation. Write it row by row, "
            "with the translation in the last column."
        )
    lens = (
        np.zeros(4) if distortion is None else _numbers(distortion, (4, 5, 8, 12, 14), "distortion", source)
    )
    if lens.any() and matrix[0, 1]:
        raise InputError(f"{source}: OpenCV's distortion model has no skew. Set intrinsics[0][1] to 0.")
    sides = None if size is None else tuple(map(round, _numbers(size, (2,), "size", source).tolist()))
    return Calibration(matrix, pose[:3], lens if lens.any() else None, sides)


def _numbers(value: object, counts: tuple[int, ...], key: str, source: object) -> Float64:
    try:
        numbers = np.array(value, np.float64).ravel()
    except (ValueError, TypeError):
        numbers = np.empty(0)
    if len(numbers) not in counts or not np.isfinite(numbers).all():
        raise InputError(f"{source}: write {key} as a list of {' or '.join(map(str, counts))} numbers.")
    return numbers
